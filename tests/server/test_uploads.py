"""Documents in requests."""

import base64
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from reportlab.pdfgen.canvas import Canvas

from reame.documents import worker
from reame.protocols import uploads
from reame.server import gate
from tests.fakes import last_user_message, replying

CHAT, RESPONSES, MESSAGES = ROUTES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
echoing = replying(last_user_message)


def pdf_of(text):
    canvas = Canvas(file := io.BytesIO(), invariant=True)
    canvas.drawString(72, 720, text)
    canvas.save()
    return file.getvalue()


def file_object(data, name="a.pdf"):
    return {"filename": name, "file_data": f"data:application/pdf;base64,{base64.b64encode(data).decode()}"}


def file_part(route, data, name="a.pdf"):
    if route == MESSAGES:
        source = {"type": "base64", "media_type": "application/pdf", "data": base64.b64encode(data).decode()}
        return {"type": "document", "source": source}
    return (
        {"type": "file", "file": file_object(data, name)}
        if route == CHAT
        else {"type": "input_file", **file_object(data, name)}
    )


def send(client, route, *parts, headers=None, **fields):
    messages = [
        {
            "role": "user",
            "content": [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts],
        }
    ]
    return client.request("POST", route, {"input" if route == RESPONSES else "messages": messages, **fields}, headers)


def answer_in(reply):
    body = reply.json
    if "choices" in body:
        return body["choices"][0]["message"]["content"]
    return (body["output"][0] if "output" in body else body)["content"][0]["text"]


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that were parsed. Each reads as its own bytes, and loses a picture."""
    names = []

    def parse(source):
        names.append(source.name)
        return worker.Parsed([worker.Page(source.data[:20].decode())], ["A picture is damaged."])

    monkeypatch.setattr(worker, "parse", parse)
    return names


def test_a_plain_chat_reads_a_pdf_on_every_route(start):
    client = start(echoing)
    for route in ROUTES:
        assert (
            answer_in(send(client, route, file_part(route, pdf_of("Total 12.50")), "How much?"))
            == "Total 12.50\nHow much?"
        )
    two = (file_part(CHAT, pdf_of(word), f"{word}.pdf") for word in ("one", "two"))
    assert answer_in(send(client, CHAT, *two)) == "one.pdf\none\ntwo.pdf\ntwo"
    damaged = send(client, CHAT, file_part(CHAT, pdf_of("one")[:200], "cut.pdf")).json["error"]
    assert (damaged["code"], damaged["param"], damaged["message"][:7]) == (
        "unreadable_file",
        "messages[0].content[0]",
        "cut.pdf",
    )


def test_a_session_and_a_count_of_tokens_take_files(start, parsed):
    client = start(echoing)
    session = send(client, "/v1/sessions", file_part(CHAT, b"words")).json
    assert session["messages"] == [{"role": "user", "content": "words"}]
    counts = [send(client, f"{MESSAGES}/count_tokens", part).json for part in (file_part(MESSAGES, b"words"), "words")]
    assert counts[0] == counts[1]


def test_a_part_that_is_left_out_is_named_in_the_reply(start, parsed):
    client, note = start(echoing), "A part of a.pdf is left out: A picture is damaged."
    assert send(client, RESPONSES, file_part(RESPONSES, b"words")).json["reame"]["notes"] == [note]
    assert send(client, CHAT, file_part(CHAT, b"words"), stream=True).events[-1]["reame"]["notes"] == [note]


def test_no_request_names_a_path_or_a_url(start, tmp_path):
    (private := tmp_path / "private.txt").write_text("a private text")
    client = start(echoing)
    own_url = f"{client.url}/health"
    for route, part in (
        (CHAT, {"type": "file", "file": {"filename": str(private)}}),
        (CHAT, {"type": "file", "file": {"file_id": str(private)}}),
        (CHAT, {"type": "file", "file": {"file_data": str(private)}}),
        (CHAT, {"type": "file", "file": {"filename": str(private), "file_data": ""}}),
        (RESPONSES, {"type": "input_file", "file_data": private.as_uri()}),
        (RESPONSES, {"type": "input_file", "file_url": own_url}),
        (MESSAGES, {"type": "document", "source": {"type": "url", "url": own_url}}),
    ):
        assert send(client, route, part).status == 400
    assert answer_in(send(client, CHAT, file_part(CHAT, b"what was sent", str(private)))) == "what was sent"
    assert 'route="/health"' not in client.get("/metrics").text


def test_base64_may_be_wrapped_and_longer_than_a_slice(monkeypatch):
    monkeypatch.setattr(uploads, "BASE64_SLICE", 10)
    data = bytes(range(200))
    assert uploads.upload_of(None, base64.encodebytes(data).decode(), "input", "text/html") == uploads.Upload(
        "upload.html", data
    )


def test_an_uploads_text_is_cached_for_its_own_scope_only(start, parsed):
    client = start(echoing, "server.api_keys.ann=a", "server.api_keys.bob=b")

    def is_parsed(key, data=b"words", **fields):
        parsed.clear()
        assert send(client, CHAT, file_part(CHAT, data), headers={"x-api-key": key}, **fields).status == 200
        return bool(parsed)

    assert [is_parsed("a"), is_parsed("a"), is_parsed("b"), is_parsed("a", cache_salt="x")] == [True, False, True, True]
    assert [is_parsed("a", b"other", cache_prompt=False), is_parsed("a", b"other")] == [True, True]


def test_a_large_file_that_is_being_read_holds_up_no_other_caller(start, monkeypatch):
    reading, go_on = threading.Event(), threading.Event()

    def parse(source):
        reading.set()
        go_on.wait(60)
        return worker.Parsed([worker.Page(str(len(source.data)))])

    monkeypatch.setattr(worker, "parse", parse)
    monkeypatch.setattr(gate, "MAX_BYTES_IN_FLIGHT", 1 << 20)
    client = start(echoing)
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(send, client, CHAT, file_part(CHAT, bytes(5_000_000)))
        try:
            assert reading.wait(60)
            assert client.chat("hi", stream=True).text.endswith("[DONE]\n\n")
        finally:
            go_on.set()
        assert answer_in(upload.result()) == "5000000"


def test_only_files_may_make_a_body_large(start, parsed, monkeypatch):
    client = start(echoing)
    assert send(client, CHAT, file_part(CHAT, b"words"), padding=[[]] * 1_100_000).status == 413
    assert "100 files" in send(client, CHAT, *[file_part(CHAT, b"words")] * 101).json["error"]["message"]
    monkeypatch.setattr(uploads, "MAX_CHARACTERS", 12)
    assert [send(client, CHAT, *[file_part(CHAT, b"words")] * count).status for count in (2, 3)] == [200, 413]
    monkeypatch.setattr(uploads, "MAX_BODY_BYTES", 1000)
    assert send(client, CHAT, file_part(CHAT, b"a".ljust(1000))).status == 413
