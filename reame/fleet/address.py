"""Read `arca.remote`. It may hold a password, so no error repeats it."""

from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from reame.errors import ReameError

TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


def parse(remote: str) -> dict[str, Any]:
    """The arguments of a Redis client."""
    try:
        url = urlsplit(remote if "://" in remote else f"redis://{remote}")
        port, database = url.port, int(url.path.strip("/") or 0)
    except ValueError:
        raise _malformed() from None
    # An @ after the host means that the password was cut short, and that a part of it would pass for the host.
    if url.scheme not in ("redis", "rediss") or not url.hostname or url.fragment or "@" in url.query:
        raise _malformed()
    options = dict(parse_qsl(url.query, keep_blank_values=True))
    if options and (url.scheme != "rediss" or not set(options) <= set(TLS_OPTIONS)):
        raise ReameError(f"arca.remote takes options only with rediss://, and only {', '.join(TLS_OPTIONS)}.")
    return {
        "host": url.hostname,
        "port": 6379 if port is None else port,
        "db": database,
        "username": unquote(url.username) if url.username else None,
        "password": unquote(url.password) if url.password else None,
        **({"ssl": True, "ssl_check_hostname": True, **options} if url.scheme == "rediss" else {}),
    }


def _malformed() -> ReameError:
    return ReameError(
        "arca.remote should be HOST:PORT or redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], or the same with rediss://. "
        "Percent-encode any / ? # [ ] in the password."
    )
