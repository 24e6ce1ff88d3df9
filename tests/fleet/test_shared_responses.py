from tests.fakes import FakeBackend, replying

PATH = "/v1/responses"


def test_with_autosave_any_node_continues_or_deletes_a_response_which_expires(node, store):
    first, second = (node("arca.autosave=true", backend=FakeBackend(replying("ok"))) for _ in range(2))
    made = first.http.post(PATH, input="one").json["id"]
    assert second.http.post(PATH, input="two", previous_response_id=made).status == 200
    assert first.http.get("/v1/sessions").json["data"] == []
    assert second.http.request("DELETE", f"{PATH}/{made}").status == 200
    assert first.http.post(PATH, input="two", previous_response_id=made).status == 404
    lives = first.link.call(lambda redis: [redis.ttl(key) for key in redis.keys("*session*")])
    assert len(lives) == 2 and min(lives) > 0

    kept = first.http.post(PATH, input="three").json["id"]
    store.stop()
    assert first.http.post(PATH, input="four", previous_response_id=kept).status == 200
    assert first.http.request("DELETE", f"{PATH}/{kept}").status == 503
