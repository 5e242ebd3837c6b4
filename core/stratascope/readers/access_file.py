"""Who may see and change what on a server, from its access file and the launcher's options."""

import os
import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from stratascope.errors import InputError, some

ACCESS_VARIABLE = "STRATASCOPE_ACCESS"
READ_ONLY_VARIABLE = "STRATASCOPE_READ_ONLY"
NO_SIGN_IN_VARIABLE = "STRATASCOPE_NO_SIGN_IN"
THIS_COMPUTER = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True, kw_only=True)
class SignIn:
    url: str  # where visitors reach the dashboard
    issuer: str
    client_id: str
    client_secret: str
    viewers: tuple[str, ...] = ()
    runners: tuple[str, ...] = ()
    claim: str = "email"
    prompt: str | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the access file '{path.name}': {error}.") from error
        if unknown := set(stored) - {field.name for field in fields(cls)}:
            raise InputError(f"The access file has the unknown setting {some(sorted(unknown))}.")
        for name in ("viewers", "runners"):
            if not (isinstance(listed := stored.get(name, []), list) and all(isinstance(one, str) for one in listed)):
                raise InputError(f"In the access file, '{name}' must be a list of texts.")
            stored[name] = tuple(listed)
        for name in ("url", "issuer", "client_id", "client_secret", *(stored.keys() & {"claim", "prompt"})):
            if not (isinstance(stored.get(name), str) and stored[name]):
                raise InputError(f"The access file needs '{name}', as text.")
        for name in ("url", "issuer"):
            address = urlsplit(stored[name])
            if not (address.scheme == "https" or (address.scheme == "http" and address.hostname in THIS_COMPUTER)):
                raise InputError(f"In the access file, '{name}' must start with https://, unless it is this computer.")
            stored[name] = stored[name].rstrip("/")
        if urlsplit(stored["url"]).path:
            raise InputError("In the access file, 'url' must have no path: the dashboard needs a host name of its own.")
        return cls(**stored)

    @property
    def account_prompt(self) -> str:
        """What lets a visitor change account. Okta ignores 'select_account', and Google documents no 'login'."""
        return self.prompt or ("select_account" if urlsplit(self.issuer).hostname == "accounts.google.com" else "login")

    def identity(self, claims: dict[str, Any]) -> str | None:
        """An address counts only once the provider has verified it, since some let users type any."""
        if self.claim == "email" and claims.get("email_verified") not in (True, "true"):
            return None
        return str(claims[self.claim]) if claims.get(self.claim) else None

    def is_among(self, visitor: str | None, listed: tuple[str, ...]) -> bool:
        if visitor and self.claim in ("email", "oid"):  # an oid is a GUID
            return visitor.lower() in map(str.lower, listed)
        return visitor in listed


@dataclass(frozen=True)
class Access:
    sign_in: SignIn | None
    read_only: bool
    open_to_anyone: bool

    @classmethod
    def current(cls) -> Self:
        """The file is read each time, so that a change to its lists holds at once."""
        file = os.environ.get(ACCESS_VARIABLE)
        return cls(
            SignIn.read(Path(file)) if file else None,
            os.environ.get(READ_ONLY_VARIABLE, "") not in ("", "0"),
            os.environ.get(NO_SIGN_IN_VARIABLE) == "1",
        )

    def may_view(self, visitor: str | None) -> bool:
        return self.sign_in is None or self.sign_in.is_among(visitor, self.sign_in.viewers + self.sign_in.runners)

    def may_change(self, visitor: str | None) -> bool:
        return not self.read_only and (self.sign_in is None or self.sign_in.is_among(visitor, self.sign_in.runners))
