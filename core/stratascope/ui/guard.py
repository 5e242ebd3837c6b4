"""The gate in front of every request: pages, the socket, downloads, media and uploads alike."""

import secrets
import time
from html import escape
from urllib.parse import quote

from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from stratascope.errors import InputError
from stratascope.readers.access import THIS_COMPUTER, Access, SignIn

VISITOR_HEADER = "x-stratascope-visitor"
SIGN_OUT = "/sign-out"
_CALLBACK = "/signed-in"
_SESSION_SECONDS = 12 * 3600


def _notice(status: int, message: str, link: str | None = None) -> Response:
    onward = f'<p><a href="/">{link}</a></p>' if link else ""
    return HTMLResponse(f"<!doctype html><title>Stratascope</title><p>{escape(message)}</p>{onward}", status)


class _Provider:
    """The OpenID Connect code flow. Authlib checks the state, the nonce and the token's signature."""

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

    async def begin(self, request: Request) -> Response:
        request.session.clear()
        request.session["wanted"] = f"{request.url.path}?{request.url.query}".rstrip("?")[:1500]
        return await self.client.authorize_redirect(request, self.sign_in.url + _CALLBACK)

    async def finish(self, request: Request) -> Response:
        token = await self.client.authorize_access_token(request)
        claims, wanted = dict(token["userinfo"]), request.session.get("wanted", "/")
        if self.sign_in.claim not in claims:  # some providers leave it out of the token
            more = await self.client.userinfo(token=token)
            claims |= more if more["sub"] == claims["sub"] else {}
        request.session.clear()
        if (visitor := self.sign_in.identity(claims)) is None:
            return _notice(403, f"The provider gave no verified '{self.sign_in.claim}' for this account.", "Try again")
        request.session.update(visitor=visitor, until=time.time() + _SESSION_SECONDS)
        return RedirectResponse(self.sign_in.url + wanted, 303)

    async def answer(self, request: Request) -> Response:
        try:
            return await (self.finish if request.url.path == _CALLBACK else self.begin)(request)
        except Exception as error:  # whatever went wrong, the gate stays shut
            return _notice(401, f"Signing in failed: {error}", "Try again")


class Guard:
    def __init__(self, app: ASGIApp, sign_in: SignIn | None) -> None:
        self.app, self.provider = app, _Provider(sign_in) if sign_in else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == "/_stcore/health":
            return await self.app(scope, receive, send)
        session = scope.get("session", {})
        visitor = session.get("visitor") if session.get("until", 0) > time.time() else None
        if refusal := await self._refusal(scope, visitor):
            return await (refusal if scope["type"] == "http" else WebSocketClose(1008))(scope, receive, send)
        headers = [pair for pair in scope["headers"] if pair[0] != VISITOR_HEADER.encode()]
        headers.append((VISITOR_HEADER.encode(), quote(visitor or "").encode()))
        # A copy, since Streamlit puts a session of its own in the scope.
        await self.app({**scope, "headers": headers}, receive, send)

    async def _refusal(self, scope: Scope, visitor: str | None) -> Response | None:
        connection, path = HTTPConnection(scope), scope["path"]
        try:
            access = Access.current()
        except InputError as error:
            return _notice(503, str(error))
        if self.provider is None:
            if not (access.open_to_anyone or (connection.client and connection.client.host in THIS_COMPUTER)):
                return _notice(403, "This server has no sign-in, so it answers only the computer that it runs on.")
        elif path == SIGN_OUT:
            connection.session.clear()
            return _notice(200, "You are signed out.", "Sign in")
        elif visitor is None or path == _CALLBACK:
            is_page = scope["type"] == "http" and "text/html" in connection.headers.get("accept", "")
            return await self.provider.answer(Request(scope)) if is_page else _notice(401, "Sign in first.")
        elif not access.may_view(visitor):
            connection.session.clear()
            return _notice(403, f"{visitor} is not on this server's list. Ask its owner.", "Use another account")
        if "/upload_file" in path and not access.may_change(visitor):
            return _notice(403, "You may view here, but not upload.")
        return None


def gates(hosts: list[str]) -> list[Middleware]:
    sign_in = Access.current().sign_in
    # Streamlit checks the Host of its socket alone; this also covers downloads, against DNS rebinding.
    chain = [Middleware(TrustedHostMiddleware, allowed_hosts=hosts or list(THIS_COMPUTER))]
    if sign_in:
        secure = sign_in.url.startswith("https")
        chain.append(
            Middleware(SessionMiddleware, secrets.token_hex(32), "stratascope", _SESSION_SECONDS, https_only=secure)
        )
    return [*chain, Middleware(Guard, sign_in)]
