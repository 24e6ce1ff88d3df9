"""The units in conf/, as far as they can be tried without running systemd."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request

import pytest

from reame import host
from tests.clients.examples import KEY, MODEL, QUESTION
from tests.real_server import ROOT, real_server


@pytest.mark.parametrize("name", ["reame.service", "reame-batch.service"])
def test_systemd_has_no_complaint_about_the_unit(tmp_path, name):
    if not shutil.which("systemd-analyze"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("systemd-analyze is not installed")
    unit = tmp_path / name
    # It checks that the program exists.
    unit.write_text((ROOT / "conf" / unit.name).read_text().replace("/opt/reame/bin/reame", sys.executable))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr


def test_it_serves_with_no_home_no_locale_and_no_terminal():
    environment = {"PATH": os.defpath, "REAME_HOME": str(host.home()), "REAME_API_KEY": KEY}
    body = json.dumps({"messages": QUESTION, "temperature": 0, "max_tokens": 16}).encode()
    with real_server(MODEL, env=environment) as server:
        request = urllib.request.Request(f"{server.url}/v1/chat/completions", body, {"Authorization": f"Bearer {KEY}"})
        with urllib.request.urlopen(request, timeout=120) as response:
            assert "Paris" in json.load(response)["choices"][0]["message"]["content"]
        assert KEY not in server.log.read_text()
    assert server.process.returncode == 0
