"""Signing in by OpenID Connect's code flow, and who is signed in.

Cookies hold only random names. What they name stays on the server, so that signing out ends it for every copy.
"""

import secrets
import time
from dataclasses import dataclass
from html import escape
from typing import Any
from urllib.parse import parse_qs, urlsplit

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from stratascope.readers.access_file import SignIn

CALLBACK = "/signed-in"
_COOKIE = "stratascope"
_SESSION_SECONDS = 12 * 3600
_ATTEMPT_SECONDS = 15 * 60
_MAX_ATTEMPTS = 10_000
_LONGEST_ADDRESS = 4000


def notice(status: int, message: str, link: str | None = None) -> Response:
    onward = f'<p><a href="/">{link}</a></p>' if link else ""
    return HTMLResponse(f"<!doctype html><title>Stratascope</title><p>{escape(message)}</p>{onward}", status)


@dataclass(frozen=True)
class _Attempt:
    secret: str  # in a cookie of its own, so that only the browser that began it can finish it
    wanted: str
    state: dict[str, Any]  # Authlib's


class Sessions:
    """Authlib checks the state, the nonce and the token's signature."""

    def __init__(self, sign_in: SignIn) -> None:
        from authlib.integrations.starlette_client import OAuth

        self.sign_in = sign_in
        self.client = OAuth().register(
            "provider",
            client_id=sign_in.client_id,
            client_secret=sign_in.client_secret,
            server_metadata_url=f"{sign_in.issuer}/.well-known/openid-configuration",
            client_kwargs={"scope": "openid email profile", "code_challenge_method": "S256"},
        )
        self._attempts: dict[str, _Attempt] = {}  # by state, oldest first: each tab has its own
        self._sessions: dict[str, tuple[str, float]] = {}  # by cookie: the visitor, and when it ends

    def visitor(self, connection: HTTPConnection) -> str | None:
        visitor, until = self._sessions.get(connection.cookies.get(_COOKIE, ""), (None, 0))
        return visitor if until > time.time() else None

    def sign_out(self, visitor: str | None) -> None:
        """All the visitor's sessions end, since each of their tabs may have begun one."""
        now = time.time()
        self._sessions = {name: own for name, own in self._sessions.items() if own[0] != visitor and own[1] > now}

    async def answer(self, request: Request) -> Response:
        try:
            return await (self._finish if request.url.path == CALLBACK else self._begin)(request)
        except Exception as error:  # whatever went wrong, the gate stays shut
            return notice(401, f"Signing in failed: {error}", "Try again")

    def _set_cookie(self, response: Response, name: str, value: str, seconds: int, path: str = "/") -> None:
        response.set_cookie(name, value, seconds, path=path, secure=self.sign_in.url.startswith("https"), httponly=True)

    async def _begin(self, request: Request) -> Response:
        wanted = f"{request.url.path}?{request.url.query}".rstrip("?")[:_LONGEST_ADDRESS]
        attempt = _Attempt(secrets.token_urlsafe(16), wanted, {})
        request.scope["session"] = attempt.state
        response = await self.client.authorize_redirect(
            request, self.sign_in.url + CALLBACK, prompt=self.sign_in.account_prompt
        )
        state = parse_qs(urlsplit(response.headers["location"]).query)["state"][0]
        self._attempts[state] = attempt
        if len(self._attempts) > _MAX_ATTEMPTS:
            del self._attempts[next(iter(self._attempts))]
        self._set_cookie(response, f"{_COOKIE}-{state}", attempt.secret, _ATTEMPT_SECONDS, CALLBACK)
        return response

    async def _finish(self, request: Request) -> Response:
        state = request.query_params.get("state", "")
        attempt, cookie = self._attempts.pop(state, None), f"{_COOKIE}-{state}"
        if attempt is None or request.cookies.get(cookie) != attempt.secret:
            return notice(401, "Signing in failed: it was not begun in this browser, or took too long.", "Try again")
        request.scope["session"] = attempt.state
        token = await self.client.authorize_access_token(request)
        if (visitor := await self._identity(token)) is None:
            refusal = f"The provider gave no verified '{self.sign_in.claim}' for this account."
            hint = ' For Microsoft Entra, the access file needs claim = "oid".' if "oid" in token["userinfo"] else ""
            return notice(403, refusal + hint, "Try again")
        self.sign_out(None)  # clears those that have run out
        self._sessions[name := secrets.token_urlsafe(32)] = visitor, time.time() + _SESSION_SECONDS
        response = RedirectResponse(self.sign_in.url + attempt.wanted, 303)
        response.delete_cookie(cookie, CALLBACK)
        self._set_cookie(response, _COOKIE, name, _SESSION_SECONDS)
        return response

    async def _identity(self, token: dict[str, Any]) -> str | None:
        """From the ID token, or else from UserInfo, which is the only place where Okta vouches for an address."""
        claims = token["userinfo"]
        if visitor := self.sign_in.identity(claims):
            return visitor
        if "userinfo_endpoint" not in await self.client.load_server_metadata():
            return None
        more = await self.client.userinfo(token=token)
        return self.sign_in.identity(more) if more["sub"] == claims["sub"] else None
