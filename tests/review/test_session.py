"""Which rows the page gets, what it may ask, and its estimate."""

import io
import threading
from contextlib import closing

import falcon.testing
import pytest

from reame.batch.journal import Journal
from reame.batch.stored_job import StoredJob
from reame.review.app import create_app
from reame.review.choice import Chooser
from reame.review.session import Session
from tests.review.conftest import checks, correct, save_invoice


class TokenClient(falcon.testing.TestClient):
    def get(self, path, **options):
        return super().get(f"/secret{path}", **options)

    def post(self, path, **options):
        return super().post(f"/secret{path}", **options)


def client_of(job):
    app = create_app(Session(StoredJob(job.output)), threading.Lock(), "secret")
    return TokenClient(app, headers={"Host": "127.0.0.1:8765"})


def accept(client, row, **cells):
    body = {name: row[name] for name in ("key", "shown", "drawn")} | {"replace": cells.pop("replace", False)}
    return client.post("/accept", json=body | {"cells": cells})


def test_doubtful_rows_come_first_and_then_ones_unlike_them():
    texts = ["red apple pie", "red apple pie again", "blue whale song", "green grass", "red apple pie too"]
    chooser = Chooser(texts, [0.9, 0.9, 0.7, 0.02, 0.9])
    assert chooser.ranking()[0] == 0 and chooser.ranking()[-1] == 3
    chooser.cover(texts[0])
    assert chooser.ranking()[0] == 2


def test_only_this_rounds_random_rows_feed_the_estimate(job):
    job.table("text\n" + "".join(f"cat {number}\n" for number in range(20)))
    job.run("--labels", "cat,dog")
    client = client_of(job)
    for number in range(12):
        row = client.post("/next", json={}).json["row"]
        accept(client, row, label="cat" if row["drawn"] and number > 3 else "dog")
    view = client.post("/next", json={}).json
    assert (view["checked"], view["corrected"], view["estimate"]["right"], view["estimate"]["rows"]) == (12, 10, 2, 3)
    assert view["estimate"]["interval"] == pytest.approx([0.21, 0.94], abs=0.01)
    assert job.run("--labels", "cat,dog", "--relearn") == 0
    assert client.post("/next", json={}).json["estimate"]["rows"] == 0


def test_a_second_tab_cannot_lose_a_correction(pets):
    one, other = client_of(pets), client_of(pets)
    row = one.post("/next", json={}).json["row"]
    assert accept(one, row, label="bird").status_code == 200
    assert (accept(other, row).json["code"], checks(pets)[0]["label"]) == ("checked_elsewhere", "bird")
    accept(other, row, replace=True)
    assert checks(pets)[0]["label"] != "bird"
    other.post("/undo", json={"key": row["key"]})
    assert [each["label"] for each in checks(pets)] == ["bird"]


def test_the_page_goes_on_while_a_job_runs_and_ends_when_all_is_checked(pets):
    client = client_of(pets)
    with closing(Journal(pets.journal)):
        assert accept(client, client.post("/next", json={}).json["row"]).status_code == 200
    for _ in range(3):
        client.post("/skip", json={"key": client.post("/next", json={}).json["row"]["key"]})
    assert client.post("/next", json={}).json["row"] is None
    client.post("/unskip", json={})
    for _ in range(3):
        accept(client, client.post("/next", json={}).json["row"])
    assert (client.post("/next", json={}).json["row"], len(checks(pets))) == (None, 4)


def test_other_origins_hosts_and_forms_are_refused(pets):
    client = client_of(pets)
    assert "default-src 'none'" in client.get("/").headers["Content-Security-Policy"]
    for headers in {"Origin": "http://example.test"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}:
        assert client.post("/next", json={}, headers=headers).status_code == 403
    assert client.get("/", headers={"Host": "example.test:8765"}).status_code == 403
    assert client.post("/next", body="{}", content_type="text/plain").status_code == 415
    for body in [], {"key": "zz"}, {"key": "00"}, {"key": "00", "shown": '{"label": "cat"}'}:
        assert client.post("/accept", json=body).status_code == 400
    assert not checks(pets)


def test_a_selection_is_converted_and_a_date_with_two_meanings_is_not_guessed(bills):
    client = client_of(bills("out.csv"))
    row = client.post("/next", json={}).json["row"]
    read = client.post("/read", json={"key": row["key"], "cells": {"day": ", 5 June 2018,", "total": "$ 12.50"}}).json
    assert read["cells"] == {"day": "2018-06-05", "total": "12.5"}
    assert [piece for piece in read["pieces"] if piece[1]] == [["5 June 2018", "day"], ["12.50", "total"]]
    assert "may mean 2018-06-07 or 2018-07-06" in accept(client, row, day="7/6/2018").json["error"]


@pytest.mark.parametrize(
    "path", ["/", "/next", "/accept", "/page.js", "/secre/next", "/é/rows", "//next", "/x/secret/"]
)
def test_nothing_is_answered_without_the_token(pets, path):
    stranger = falcon.testing.TestClient(client_of(pets).app, headers={"Host": "127.0.0.1:8765"})
    for reply in stranger.get(path), stranger.post(path, json={}):
        assert (reply.status_code, "prints a new one" in reply.text) == (403, True)
        assert "secret" not in f"{reply.text} {reply.headers}"


def test_the_token_is_kept_from_logs_cookies_and_other_sites(pets, monkeypatch):
    client, errors = client_of(pets), io.StringIO()
    headers = client.get("/").headers
    assert (headers["Referrer-Policy"], "Set-Cookie" in headers) == ("same-origin", False)
    monkeypatch.setattr(Session, "view", lambda session: 1 / 0)
    assert client.post("/next", json={}, wsgierrors=errors).status_code == 500
    assert "POST /next" in errors.getvalue()


def test_undo_leaves_a_correction_that_was_made_elsewhere_since(pets):
    client = client_of(pets)
    row = client.post("/next", json={}).json["row"]
    accept(client, row)
    correct(pets, row["pieces"][0][0], label="bird")
    assert client.post("/undo", json={"key": row["key"]}).json["code"] == "changed_since"
    assert client.post("/withdraw", json={"key": row["key"]}).json["code"] == "checked_elsewhere"
    assert [each["label"] for each in checks(pets)] == ["bird"]


def test_the_list_of_rows_is_searched_and_comes_in_parts(job):
    job.table("id,text\n" + "".join(f"K{number},Café {number}\n" for number in range(60)))
    job.run("--labels", "cat,dog")
    correct(job, "Café 7", label="dog")
    client = client_of(job)

    def titles(**query):
        found = client.post("/rows", json=query).json
        return [row["title"] for row in found["rows"]], found["more"]

    assert titles(text="CAFÉ") == ([f"Line {line}" for line in range(2, 52)], True)
    assert titles(start=58) == (["Line 60", "Line 61"], False)
    assert titles(text="k59") == (["Line 61"], False)
    assert titles(state="checked") == (["Line 9"], False)
    assert titles(text="confidence") == ([], False)


def test_only_the_file_that_was_answered_is_shown(invoice):
    client, file, outside = client_of(invoice), invoice.input / "a.pdf", invoice.folder / "outside.pdf"
    key = client.post("/next", json={}).json["row"]["key"]

    def picture(page=1):
        return client.get("/picture", params={"key": key, "page": page})

    assert picture().content.startswith(b"\x89PNG")
    assert [picture(page).status_code for page in (0, 3, "x")] == [400, 400, 400]
    file.rename(outside)
    file.symlink_to(outside)
    assert "outside the job's folder" in picture().json["error"]
    file.unlink()
    save_invoice(file)
    file.write_bytes(file.read_bytes() + b"\n")
    assert "has changed" in client.post("/boxes", json={"key": key}).json["error"]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1\tCola 330\t2 pcs\t19%\t€4.50\nDelivery\t5.00", [["Cola 330", "2 pcs", "€4.50"], ["Delivery", "", "5.00"]]),
        ("2 ICE TEA 12.000", [["ICE TEA", "2", "12.000"]]),
        ("A-12\tHex bolts\t9.00", [["Hex bolts", "", "9.00"]]),
        ("Cola 330", []),
    ],
)
def test_selected_lines_are_parted_into_a_grid_s_cells(with_items, job, text, rows):
    with_items(job.file("in.csv", "text\na\n"), "out.csv")
    assert client_of(job).post("/split", json={"field": "items", "text": text}).json["rows"] == rows
