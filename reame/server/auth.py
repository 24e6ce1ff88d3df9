"""Who may call the server: with which key, by which host name, from which web page and as which local user."""

import base64
import binascii
import hmac
import ipaddress
from contextlib import suppress
from hashlib import sha256
from urllib.parse import urlsplit

import falcon

from reame.config import ServerConfig
from reame.protocols.failures import Forbidden, Unauthorized
from reame.server import local_users

PAGE_NEEDS_KEY = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Reame needs a key</title>
<style>:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; margin: 1rem }</style>
<main>
<h1>Reame needs a key</h1>
<p>This page needs the server's API key. Reload, and give the key as the password. The user name can be anything.</p>
</main>
</html>
"""


class AccessCheck:
    """Leaves the name of the key's scope in `req.context.scope`, and a key given to a browser in `typed_key`."""

    def __init__(self, settings: ServerConfig, address: local_users.Address | None) -> None:
        """`address` is where the server listens."""
        # Hashes have one length, so not even a key's length shows in the time taken.
        self._digests = {scope: sha256(key.encode()).digest() for scope, key in settings.keys_by_scope.items()}
        self._settings = settings
        self._address = address
        self._host_names = {"localhost", *map(_host_name, [settings.host, *settings.allowed_hosts])}

    def process_request(self, req: falcon.Request, resp: falcon.Response) -> None:
        req.context.scope = req.context.typed_key = ""
        if self._settings.allowed_hosts or not self._digests:
            self._check_host(req)
        # A browser sends no credentials with a CORS preflight.
        if req.path == "/health" or req.method == "OPTIONS":
            return
        if self._digests:
            self._check_key(req, resp)
        else:
            self._check_origin(req)
            self._check_user(req)

    def _check_host(self, req: falcon.Request) -> None:
        """The owner of a domain name can point it at this machine, and their pages can then read its replies."""
        if "*" in self._host_names:
            return
        # A proxy passes on the name that its client used, and each further proxy adds one.
        hosts = [req.get_header("Host") or "", *(req.get_header("X-Forwarded-Host") or "").split(",")]
        hosts += [hop.host or "" for hop in req.forwarded or []]
        for name in map(_host_name, hosts):
            if name and name not in self._host_names and not _is_ip_address(name):
                raise Forbidden(
                    f"This server does not answer to the name {name[:100]!r}. If that is its own name or its "
                    "proxy's, add it to server.allowed_hosts.",
                    code="host_not_allowed",
                )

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
        # Basic makes a browser prompt for the key, which the page's own renewals must not do.
        prompts = is_page and not req.get_header("X-Requested-With")
        resp.set_header("WWW-Authenticate", 'Basic realm="Reame"' if prompts else "Bearer")
        if not is_page:
            raise Unauthorized(
                "Send the server's key as `Authorization: Bearer KEY` or `x-api-key: KEY`.", code="invalid_api_key"
            )
        resp.status, resp.content_type, resp.text, resp.complete = 401, falcon.MEDIA_HTML, PAGE_NEEDS_KEY, True

    def _check_origin(self, req: falcon.Request) -> None:
        """CORS only hides the reply: any web page can still send a plain request, and have it run."""
        allowed, origin = self._settings.cors_origins, req.get_header("Origin")
        if "*" in allowed or origin in allowed:
            return
        if origin is None:
            # A page's images and scripts are fetched with no Origin. A link to the status page may be followed.
            is_foreign = req.get_header("Sec-Fetch-Site") in ("cross-site", "same-site") and req.path != "/"
        else:
            is_foreign = origin.partition("://")[2] != req.forwarded_host
        if is_foreign:
            raise Forbidden("This web page's origin is not listed in server.cors_origins.", code="origin_not_allowed")

    def _check_user(self, req: falcon.Request) -> None:
        if self._settings.allow_keyless or not self._address:
            return
        if local_users.is_another_user((req.remote_addr, int(req.env["REMOTE_PORT"])), self._address):
            raise Forbidden(
                "This server has no key, so it answers only the user who started it. Start it with REAME_API_KEY set, "
                "or open it to all with --set server.allow_keyless=true.",
                code="user_not_allowed",
            )


def _host_name(host: str) -> str:
    """The host's name in lower case, without any scheme or port."""
    host = host.strip()
    try:
        return (urlsplit(host if "://" in host else f"//{host}").hostname or host).rstrip(".")
    except ValueError:
        return host


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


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
