"""A small OpenID provider on this computer. It signs in whoever is named, and checks the client as a real one does."""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT, SECRET = "dashboard", "its-secret"
KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "1"}) for _ in range(2))


class Provider(BaseHTTPRequestHandler):
    def answer(self, body, status=200, kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def do_GET(self):
        if self.path.startswith("/authorize"):
            self.answer("<form method=post><input name=name><button>Authorize</button></form>", kind="text/html")
        elif self.path == "/keys":
            self.answer({"keys": [KEY.as_dict(private=False)]})
        else:
            paths = {
                "issuer": "",
                "authorization_endpoint": "/authorize",
                "token_endpoint": "/token",
                "jwks_uri": "/keys",
            }
            self.answer({name: self.server.issuer + path for name, path in paths.items()})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.path.startswith("/authorize"):
            asked, code = dict(parse_qsl(urlsplit(self.path).query)), secrets.token_hex()
            self.server.codes[code] = asked | form
            onward = f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
            return self.answer("", 303, Location=onward)
        asked = self.server.codes.pop(form["code"])
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        assert challenge.decode() == asked["code_challenge"]
        assert self.headers["Authorization"] == "Basic " + base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode()
        name, now = asked["name"], int(time.time())
        claims = {"iss": self.server.issuer, "aud": CLIENT, "iat": now, "exp": now + 600, "nonce": asked["nonce"]}
        claims |= {"sub": name, "email": f"{name.split()[-1]}@example.org", "email_verified": "unverified" not in name}
        token = jwt.encode({"alg": "RS256", "kid": "1"}, claims, OTHER_KEY if "forged" in name else KEY)
        return self.answer({"access_token": "unused", "token_type": "Bearer", "id_token": token})

    def log_message(self, *_):
        pass


@contextmanager
def providing():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.issuer, server.codes = f"http://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.issuer
        server.shutdown()
