"""Download one file from the package index, with pip's settings. `pip download` would run the package's build."""

import ast
import html
import os
import re
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

import requests
from requests.auth import HTTPBasicAuth
from tqdm import tqdm

from reame.errors import ReameError

# Later sections win, as they do for `pip install`.
SECTIONS = ("global", "install", ":env:")
TIMEOUT_SECONDS = 180
# An error's own text may quote a URL with its password, so it is never shown.
REASONS = (
    (requests.exceptions.SSLError, "its certificate is not trusted (see pip's `cert` setting)"),
    (requests.exceptions.ProxyError, "the proxy failed"),
    (requests.Timeout, "it did not answer in time"),
    (requests.ConnectionError, "the connection failed"),
    (ValueError, "its address, or the proxy's, is not a valid HTTP URL (percent-encode a password's symbols)"),
    (requests.RequestException, "the transfer failed"),
    (OSError, "a certificate file of pip's could not be read"),
)


def download(package: str, filename: str, target: Path) -> None:
    """From the first of pip's indexes that gives the file. No error holds a user name or a password."""
    settings = pip_settings()
    failures = []
    for index in [settings.get("index-url") or default_index(), *settings.get("extra-index-url", "").split()]:
        with target.open("wb") as file:
            try:
                reply = _open(index, package, filename, settings)
                size = int(reply.headers.get("Content-Length", 0))
                with reply, tqdm.wrapattr(file, "write", size, desc=filename, disable=None) as counted:
                    for chunk in reply.iter_content(1 << 20):
                        counted.write(chunk)
                return
            except (LookupError, ValueError, OSError) as error:
                failures.append(f"{index.rpartition('@')[2].partition('?')[0]}: {_reason(error)}")
    raise ReameError("; ".join(failures))


def pip_settings() -> dict[str, str]:
    """What pip's files and environment variables set, by option name."""
    lines = [re.fullmatch(r"([^.]+)\.([\w-]+)=(.*)", line) for line in _pip("config", "list").splitlines()]
    return {line[2]: ast.literal_eval(line[3]) for section in SECTIONS for line in lines if line and line[1] == section}


def default_index() -> str:
    """Only pip's help tells it."""
    if default := re.search(r"--index-url <url>.*?(https?://[^\s)]+)", _pip("download", "--help"), re.DOTALL):
        return default[1]
    raise ReameError("pip names no package index, so set PIP_INDEX_URL")


def _pip(*words: str) -> str:
    plain = {**os.environ, "COLUMNS": "999", "PIP_QUIET": "0"}
    return subprocess.run([sys.executable, "-m", "pip", *words], capture_output=True, text=True, env=plain).stdout


def _open(index: str, package: str, filename: str, settings: dict[str, str]) -> requests.Response:
    page = _get(f"{index.rstrip('/')}/{package}/", index, settings)
    if link := re.search(rf"""href=["']([^"']*{re.escape(filename)}(\?[^"'#]*)?)["'#]""", page.text):
        return _get(urljoin(page.url, html.unescape(link[1])), index, settings)
    raise LookupError


def _get(url: str, index: str, settings: dict[str, str]) -> requests.Response:
    address, home = urlsplit(url), urlsplit(index)
    # The index's password goes to the index alone, wherever its links lead.
    at_home = (address.scheme, address.hostname, address.port) == (home.scheme, home.hostname, home.port)
    login = unquote_to_bytes(home.username or ""), unquote_to_bytes(home.password or "")
    trusted = {address.hostname, f"{address.hostname}:{address.port}"} & {*settings.get("trusted-host", "").split()}
    authorities = settings.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
    reply = requests.get(
        url,
        auth=HTTPBasicAuth(*login) if at_home and home.username else None,
        verify=False if trusted else authorities or True,
        cert=settings.get("client-cert"),
        proxies=dict.fromkeys(("http", "https"), settings["proxy"]) if settings.get("proxy") else None,
        headers={"Accept": "text/html, */*", "Accept-Encoding": "identity"},
        timeout=TIMEOUT_SECONDS,
        stream=True,
    )
    reply.raise_for_status()
    return reply


def _reason(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"HTTP {status}" + (" (check the user name and password)" if status in (401, 403, 407) else "")
    if isinstance(error, OSError) and error.strerror and not isinstance(error, requests.RequestException):
        return error.strerror
    return next((reason for kind, reason in REASONS if isinstance(error, kind)), "it does not list the file")
