import json
import subprocess

from tests.clients.examples import KEY, MODEL, NODE_SCRIPTS


def test_text_a_stream_a_schema_and_a_tool_call(base_url):
    command = ["node", NODE_SCRIPTS / "ai_sdk.mjs", base_url, KEY, MODEL]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=300).stdout)
    assert "Paris" in found["text"] and "Paris" in found["streamed"]
    assert "Ada" in found["person"]["name"]
    assert found["results"] == ["Sunny in Paris."] and found["afterTool"]
