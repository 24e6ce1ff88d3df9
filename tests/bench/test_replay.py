import pytest

from reame.batch.request_file import CHAT, COMPLETIONS, BatchRequest
from reame.bench import drawing, features
from reame.bench.features import FEATURES, Variant
from reame.bench.replay import replay
from tests.fakes import FakeBackend
from tests.harness import fake_service, make_config


def chat(line, text, **fields):
    body = {"messages": [{"role": "user", "content": text}], "max_tokens": 4, **fields}
    return BatchRequest(line, f"r{line}", CHAT, body)


def test_each_request_is_timed_and_a_refusal_stops_nothing():
    requests = [
        chat(1, "x" * 100 + "a", stream=True),
        chat(2, "x" * 5000),
        chat(3, "x" * 100 + "b"),
        BatchRequest(4, "r4", COMPLETIONS, {"prompt": ["ab", "cde"], "max_tokens": 3}),
    ]
    with fake_service(FakeBackend()) as service:
        (first, second, both), [refusal] = replay(service, requests, Variant())
    assert (refusal.line, "maximum context length" in refusal.message) == (2, True)
    assert (first.reused_tokens, second.reused_tokens) == (0, len("_user\n") + 100)
    assert (both.custom_id, both.prompt_tokens, both.completion_tokens) == ("r4", 5, 6)
    assert all(0 < each.first_token_seconds <= each.seconds for each in (first, second, both))


def test_without_prefixes_nothing_is_reused():
    with fake_service(FakeBackend()) as service:
        timings, _ = replay(service, [chat(1, "x" * 100, cache_prompt=True)] * 2, Variant(("prefixes",)))
    assert [each.reused_tokens for each in timings] == [0, 0]


def test_a_variant_changes_its_own_settings_in_a_copy():
    config = make_config()

    def settings(of):
        return [of.model.kernels, of.speculative.enabled, of.cache.archive, of.cache.answers]

    for index, name in enumerate(FEATURES):
        assert settings(Variant((name,)).applied_to(config)) == [at != index for at in range(4)]
    assert all(settings(config))


def test_the_runs_to_compare():
    def names(*arguments):
        return [variant.name for variant in features.variants(*arguments)]

    assert names([], True, True) == ["as configured", *(f"no {name}" for name in FEATURES), "all off"]
    assert names(["all"], True, False) == ["as configured", "no kernels"]
    assert names(["answers, drafting", "drafting,answers"], False, True) == ["as configured", "no drafting, answers"]


def test_the_plot_shows_waiting_and_answering():
    lines = drawing.plot([0.6, 0.2, 0.01], [1.0, 0.5, 0.01]).splitlines()
    bars = [line.partition("|")[2].ljust(12) for line in lines[: drawing.PLOT_HEIGHT]]
    assert ["".join(row[at] for row in bars) for at in (0, 4, 8)] == ["oooo######", "     ooo##", "         _"]
    assert lines[0].split()[:2] == ["1.00", "s"]


@pytest.mark.parametrize("count", [1, 2, 64, 65, 10_000])
def test_any_number_of_requests_fits_a_terminal(count):
    lines = drawing.plot([0.1] * count, [0.5] * count).splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[-2].split()[-1] == str(count)


def test_figures():
    assert [*map(drawing.figure, (0, 0.0123, 1.234, 12.34, 12345.6))] == ["0", "0.012", "1.23", "12.3", "12346"]
