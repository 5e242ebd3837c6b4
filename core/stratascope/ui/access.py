"""What this visitor may do. Pages reach the workspace only through here."""

from urllib.parse import unquote

import streamlit as st

from stratascope.errors import InputError
from stratascope.readers.access_file import Access
from stratascope.store.workspace import Workspace
from stratascope.ui.guard import SIGN_OUT, VISITOR_HEADER
from stratascope.ui.widgets import plain, stop_with


def _visitor() -> str | None:
    return unquote(st.context.headers.get(VISITOR_HEADER, "")) or None


def may_change() -> bool:
    return Access.current().may_change(_visitor())


def workspace() -> Workspace:
    """Checked each time, since a socket that is open outlasts a change to the list."""
    if not Access.current().may_view(_visitor()):
        raise InputError("You are not on this server's list. Ask its owner.")
    return Workspace.at()


def workspace_to_change() -> Workspace:
    if not may_change():
        raise InputError("You may view here, but not start jobs or change anything.")
    return workspace()


def stop_unless_may_change() -> None:
    if not may_change():
        stop_with("You may view here, but not start jobs or change anything.", "findings", "See the results")


def show_account() -> None:
    if visitor := _visitor():
        st.sidebar.caption(f"Signed in as {plain(visitor)}")
        st.sidebar.html(f'<a href="{SIGN_OUT}" target="_self">Sign out</a>')
    if not may_change():
        st.sidebar.badge("View only", color="gray")
