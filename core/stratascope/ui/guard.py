"""The gate in front of every request: pages, the socket, downloads, media and uploads alike."""

from urllib.parse import quote

from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from stratascope.errors import InputError
from stratascope.readers.access_file import THIS_COMPUTER, Access, SignIn
from stratascope.ui.sign_in import CALLBACK, Sessions, notice

VISITOR_HEADER = "x-stratascope-visitor"
SIGN_OUT = "/sign-out"
_POLICY_VIOLATION = 1008


class Guard:
    def __init__(self, app: ASGIApp, sign_in: SignIn | None) -> None:
        self.app, self.sessions = app, Sessions(sign_in) if sign_in else None

    def _visitor(self, scope: Scope) -> str | None:
        return self.sessions.visitor(HTTPConnection(scope)) if self.sessions else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == "/_stcore/health":
            return await self.app(scope, receive, send)
        visitor, is_socket = self._visitor(scope), scope["type"] == "websocket"
        if refusal := await self._refusal(scope, visitor):
            return await (WebSocketClose(_POLICY_VIOLATION) if is_socket else refusal)(scope, receive, send)

        async def while_signed_in() -> Message:
            """A socket outlasts the request that opened it, so each of its messages is checked."""
            message = await receive()
            if message["type"] != "websocket.receive" or self._visitor(scope) == visitor:
                return message
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
            return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}

        headers = [pair for pair in scope["headers"] if pair[0] != VISITOR_HEADER.encode()]
        headers.append((VISITOR_HEADER.encode(), quote(visitor or "").encode()))
        await self.app({**scope, "headers": headers}, while_signed_in, send)

    async def _refusal(self, scope: Scope, visitor: str | None) -> Response | None:
        connection, path = HTTPConnection(scope), scope["path"]
        try:
            access = Access.current()
        except InputError as error:
            return notice(503, str(error))
        if self.sessions is None:
            if not (access.open_to_anyone or (connection.client and connection.client.host in THIS_COMPUTER)):
                return notice(403, "This server has no sign-in, so it answers only the computer that it runs on.")
        elif path == SIGN_OUT:
            self.sessions.sign_out(visitor)
            return notice(200, "You are signed out.", "Sign in")
        elif visitor is None or path == CALLBACK:
            is_page = scope["type"] == "http" and "text/html" in connection.headers.get("accept", "")
            return await self.sessions.answer(Request(scope)) if is_page else notice(401, "Sign in first.")
        elif not access.may_view(visitor):
            self.sessions.sign_out(visitor)
            return notice(403, f"{visitor} is not on this server's list. Ask its owner.", "Use another account")
        if "/upload_file" in path and not access.may_change(visitor):
            return notice(403, "You may view here, but not upload.")
        return None


def gates(hosts: list[str]) -> list[Middleware]:
    # Streamlit checks the Host of its socket alone; this also covers downloads, against DNS rebinding.
    # Streamlit names an IPv6 address bare, and Starlette in brackets.
    allowed = [f"[{host}]" if ":" in host else host for host in hosts or THIS_COMPUTER]
    return [Middleware(TrustedHostMiddleware, allowed_hosts=allowed), Middleware(Guard, Access.current().sign_in)]
