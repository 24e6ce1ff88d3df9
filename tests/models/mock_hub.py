"""A loopback stand-in for the Hugging Face hub: metadata on HEAD, and large files behind a redirect."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

COMMIT = "c0ffee00" * 5


class MockHub:
    def __init__(self):
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        self.url, self.cdn_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        self.files = {}
        # (file name, first byte) of every body that was served.
        self.transfers = []
        # The Authorization headers that each of the two hosts has seen.
        self.credentials = {"hub": set(), "cdn": set()}
        self.refusal = None
        self.claimed_size = None
        self.corrupts = False
        self.honours_ranges = True
        # The next body stops after this many bytes, and its connection closes once `release` is set.
        self.stall_after = None
        self.release = threading.Event()
        for server in self._servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.release.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def publish(self, repository, name, content):
        self.files[repository, name] = content


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._answer()

    def do_GET(self):
        self._answer()

    def log_message(self, *args):
        pass

    def _answer(self):
        hub = self.server.hub
        if self.path.startswith("/api/models/"):
            self._send_listing(self.path.removeprefix("/api/models/").partition("/tree/")[0])
            return
        repository, _, rest = unquote(self.path.removeprefix("/cdn").lstrip("/")).partition("/resolve/")
        name = rest.partition("/")[2]
        content = hub.files.get((repository, name))
        on_cdn = self.path.startswith("/cdn")
        hub.credentials["cdn" if on_cdn else "hub"].add(self.headers["Authorization"])
        if hub.refusal or content is None:
            self._send_head(hub.refusal or 404, {"Content-Length": 0})
        elif on_cdn:
            self._send_content(name, content, {})
        elif name.endswith(".json"):
            blob_id = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            self._send_content(name, content, {"X-Repo-Commit": COMMIT, "ETag": f'"{blob_id}"'})
        else:
            headers = {
                "Location": f"{hub.cdn_url}/cdn{self.path}",
                "X-Repo-Commit": COMMIT,
                "X-Linked-ETag": f'"{hashlib.sha256(content).hexdigest()}"',
                "X-Linked-Size": hub.claimed_size or len(content),
                "Content-Length": 0,
            }
            self._send_head(302, headers)

    def _send_listing(self, repository):
        hub = self.server.hub
        names = [name for owner, name in hub.files if owner == repository]
        listing = [{"type": "file", "path": name, "size": 0, "oid": COMMIT} for name in names]
        body = json.dumps(listing or {"error": "Invalid username or password."}).encode()
        # The real hub does not tell a missing repository from a private one.
        self._send_head(200 if names else 401, {"Content-Length": len(body)})
        self.wfile.write(body)

    def _send_content(self, name, content, headers):
        hub = self.server.hub
        start = 0
        if hub.honours_ranges and "Range" in self.headers:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        body = content[start:]
        self._send_head(206 if start else 200, {**headers, "Content-Length": len(body)})
        if self.command == "HEAD":
            return
        hub.transfers.append((name, start))
        if hub.corrupts:
            body = body[:-1] + bytes([body[-1] ^ 1])
        stall_after, hub.stall_after = hub.stall_after, None
        self.wfile.write(body[:stall_after])
        if stall_after:
            hub.release.wait(60)

    def _send_head(self, status, headers):
        self.send_response(status)
        for key, value in headers.items():
            self.send_header(key, str(value))
        self.end_headers()
