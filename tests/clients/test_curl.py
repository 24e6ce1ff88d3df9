import json
import subprocess

from tests.clients.examples import KEY, QUESTION


def curl(url, body, key=KEY):
    """With no Content-Type, as people type it: curl then calls the JSON a form."""
    command = ["curl", "-sSN", url, "-H", f"Authorization: Bearer {key}", "-d", "@-", "-w", "\n%{http_code}"]
    done = subprocess.run(command, input=json.dumps(body), capture_output=True, text=True, check=True, timeout=120)
    text, _, status = done.stdout.rpartition("\n")
    return int(status), text


def test_whole_and_streamed(base_url):
    url, body = f"{base_url}/chat/completions", {"messages": QUESTION, "temperature": 0, "max_tokens": 24}
    status, text = curl(url, body)
    answer = json.loads(text)["choices"][0]["message"]["content"]
    assert status == 200 and "Paris" in answer
    lines = curl(url, {**body, "stream": True})[1].splitlines()
    *events, done = (line.removeprefix("data: ") for line in lines if line.startswith("data: "))
    assert done == "[DONE]"
    assert "".join(json.loads(event)["choices"][0]["delta"].get("content") or "" for event in events) == answer


def test_errors_are_json(base_url):
    status, text = curl(f"{base_url}/chat/completions", {"messages": QUESTION}, key="wrong")
    assert (status, json.loads(text)["error"]["code"]) == (401, "invalid_api_key")
    status, text = curl(f"{base_url}/chat/completions", {"messages": QUESTION, "padding": "x" * (5 << 20)})
    assert (status, json.loads(text)["error"]["code"]) == (413, "body_too_large")
