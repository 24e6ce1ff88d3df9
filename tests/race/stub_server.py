"""usage: stub_server.py PORT STATE [broken]. Echoes the question, and says how often it has been started."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

port, state, *broken = sys.argv[1:]
Path(state, str(os.getpid())).touch()
starts = len(list(Path(state).iterdir()))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"content": f"{body['messages'][-1]['content']} {body['model']} {starts} {os.getpid()}"}
        good = {"choices": [{"message": message}], "usage": {"completion_tokens": 3}}
        self.reply(*((500, {"error": "no slots"}) if broken else (200, good)))

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
