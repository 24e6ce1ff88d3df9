"""The API key, which guards every route but /health."""

import base64
import binascii
import hmac
from hashlib import sha256

import falcon

from reame.protocols.failures import Unauthorized


class KeyCheck:
    def __init__(self, key: str) -> None:
        # Hashes have one length, so not even the key's length shows in the time taken.
        self._digest = sha256(key.encode()).digest()

    def process_request(self, req: falcon.Request, resp: falcon.Response) -> None:
        # A browser sends no credentials with a CORS preflight.
        if req.path == "/health" or req.method == "OPTIONS":
            return
        is_page = req.path == "/"
        if not hmac.compare_digest(sha256(_offered(req.auth or "", is_page)).digest(), self._digest):
            resp.set_header("WWW-Authenticate", 'Basic realm="Reame"' if is_page else "Bearer")
            raise Unauthorized("Send the server's key as `Authorization: Bearer KEY`.", code="invalid_api_key")


def _offered(header: str, allow_basic: bool) -> bytes:
    """Browsers cannot send a bearer token for a page, so there the key may come as a Basic password."""
    scheme, _, value = header.encode("latin-1").partition(b" ")
    if scheme.lower() == b"basic" and allow_basic:
        try:
            return base64.b64decode(value).partition(b":")[2]
        except binascii.Error:
            return b""
    return value.strip() if scheme.lower() == b"bearer" else b""
