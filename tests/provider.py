"""A small OpenID provider on this computer. It signs in whoever is named, and checks the client as a real one does.

As Okta does, it signs the last account in again unless the prompt is 'login'. A name with 'okta' gets Okta's thin ID
token, whose address only UserInfo vouches for. One with 'entra' gets Entra's: an oid, a pairwise sub, and an address
that nothing vouches for.
"""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT, SECRET = "dashboard", "its-secret"
KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "1"}) for _ in range(2))


OID = "00aa00aa-bb11-cc22-dd33-44ee44ee44ee"


def claims_of(name):
    claims = {"sub": name, "email": f"{name.split()[-1]}@example.org"}
    return claims if "entra" in name else claims | {"email_verified": "unverified" not in name}


class Provider(BaseHTTPRequestHandler):
    def answer(self, body, status=200, kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    @property
    def asked(self):
        return dict(parse_qsl(urlsplit(self.path).query))

    def grant(self, name):
        self.server.codes[code := secrets.token_hex()] = self.asked | {"name": name}
        onward = f"{self.asked['redirect_uri']}?{urlencode({'code': code, 'state': self.asked['state']})}"
        self.answer("", 303, Location=onward, **{"Set-Cookie": f"account={quote(name)}"})

    def do_GET(self):
        if self.path.startswith("/authorize"):
            last = SimpleCookie(self.headers["Cookie"] or "").get("account")
            if last and self.asked.get("prompt") != "login":
                return self.grant(unquote(last.value))
            form = "<form method=post><input name=name><button>Authorize</button></form>"
            return self.answer(form, kind="text/html")
        if self.path == "/keys":
            return self.answer({"keys": [KEY.as_dict(private=False)]})
        if self.path == "/userinfo":
            return self.answer(claims_of(unquote(self.headers["Authorization"].removeprefix("Bearer "))))
        paths = {"issuer": "", "jwks_uri": "/keys", "authorization_endpoint": "/authorize"}
        paths |= {"token_endpoint": "/token", "userinfo_endpoint": "/userinfo"}
        return self.answer({name: self.server.issuer + path for name, path in paths.items()})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.path.startswith("/authorize"):
            return self.grant(form["name"])
        asked = self.server.codes.pop(form["code"])
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        assert challenge.decode() == asked["code_challenge"]
        assert self.headers["Authorization"] == "Basic " + base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode()
        name, now = asked["name"], int(time.time())
        claims = {"iss": self.server.issuer, "aud": CLIENT, "iat": now, "exp": now + 600, "nonce": asked["nonce"]}
        claims |= claims_of(name)
        if "okta" in name:
            del claims["email_verified"]
        if "entra" in name and "profile" in asked["scope"]:
            claims["oid"] = OID
        token = jwt.encode({"alg": "RS256", "kid": "1"}, claims, OTHER_KEY if "forged" in name else KEY)
        return self.answer({"access_token": quote(name), "token_type": "Bearer", "id_token": token})

    def log_message(self, *_):
        pass


@contextmanager
def providing():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.issuer, server.codes = f"http://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.issuer
        server.shutdown()
