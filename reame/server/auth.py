"""Who may call the server: the API keys, and the web origins. /health is open to all."""

import base64
import binascii
import hmac
import ipaddress
from contextlib import suppress
from hashlib import sha256
from urllib.parse import urlsplit

import falcon

from reame.config import ServerConfig
from reame.protocols.failures import Unauthorized

PAGE_NEEDS_KEY = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Reame needs a key</title>
<style>:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; margin: 1rem }</style>
<h1>Reame needs a key</h1>
<p>This page needs the server's API key. Reload, and give the key as the password. The user name can be anything.</p>
</html>
"""


class AccessCheck:
    """Leaves the name of the key's scope in `req.context.scope`, and a key given to a browser in `typed_key`."""

    def __init__(self, settings: ServerConfig) -> None:
        # Hashes have one length, so not even a key's length shows in the time taken.
        self._digests = {scope: sha256(key.encode()).digest() for scope, key in settings.keys_by_scope.items()}
        self._origins = settings.cors_origins

    def process_request(self, req: falcon.Request, resp: falcon.Response) -> None:
        req.context.scope = req.context.typed_key = ""
        # A browser sends no credentials with a CORS preflight.
        if req.path == "/health" or req.method == "OPTIONS":
            return
        if self._digests:
            self._check_key(req, resp)
        else:
            self._check_origin(req)

    def _check_key(self, req: falcon.Request, resp: falcon.Response) -> None:
        is_page = req.path == "/"
        typed = _basic_passwords(req) if is_page else []
        for key in [*typed, *_offered_keys(req)]:
            offered = sha256(key).digest()
            if scopes := [scope for scope, digest in self._digests.items() if hmac.compare_digest(offered, digest)]:
                req.context.scope = scopes[0]
                if key in typed:
                    req.context.typed_key, resp.cache_control = key.decode(), ["no-store"]  # The page will hold it.
                return
        resp.set_header("WWW-Authenticate", 'Basic realm="Reame"' if is_page else "Bearer")
        if not is_page:
            raise Unauthorized(
                "Send the server's key as `Authorization: Bearer KEY` or `x-api-key: KEY`.", code="invalid_api_key"
            )
        resp.status, resp.content_type, resp.text, resp.complete = 401, falcon.MEDIA_HTML, PAGE_NEEDS_KEY, True

    def _check_origin(self, req: falcon.Request) -> None:
        """CORS only hides the reply: any web page can still send a plain POST, and have it run."""
        origin = req.get_header("Origin")
        if origin is not None and not ({origin, "*"} & set(self._origins) or _is_own(origin, req)):
            raise falcon.HTTPForbidden(description="This web origin is not listed in server.cors_origins")


def _is_own(origin: str, req: falcon.Request) -> bool:
    """A domain name does not count, since its owner can point it at this machine (DNS rebinding)."""
    with suppress(ValueError):
        url = urlsplit(origin)
        if url.netloc == req.get_header("Host"):
            return url.hostname == "localhost" or bool(ipaddress.ip_address(url.hostname or ""))
    return False


def _credentials(req: falcon.Request, scheme: bytes) -> list[bytes]:
    given, _, value = (req.auth or "").encode("latin-1").partition(b" ")
    return [value.strip()] if given.lower() == scheme else []


def _basic_passwords(req: falcon.Request) -> list[bytes]:
    """Browsers cannot send a bearer token for a page, so there the key may come as a Basic password."""
    with suppress(binascii.Error):
        return [base64.b64decode(value).partition(b":")[2] for value in _credentials(req, b"basic")]
    return []


def _offered_keys(req: falcon.Request) -> list[bytes]:
    keys = _credentials(req, b"bearer")
    if header := req.get_header("x-api-key"):  # Anthropic's SDK sends this one.
        keys.append(header.encode("latin-1").strip())
    return keys
