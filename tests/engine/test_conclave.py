import pytest

from reame.engine.ballot import result_of
from reame.engine.conclave import Conclave
from reame.engine.request import Choice, Request
from reame.sampling.sampler import Sampling
from reame.text.reply import Parts
from reame.text.tools import ToolCall
from tests.fakes import END, FakeBackend, babbling
from tests.harness import make_config, make_engine, run_all


def result(text, field=None):
    return result_of(Parts(content=text), field)


@pytest.mark.parametrize(
    "texts",
    [
        ['{"a": 1, "b": [true, null]}', '```json\n{"b":[true,null],"a":1.0}\n```'],
        ["Card arrival", "card_arrival.", '"CARD ARRIVAL".', "**card-arrival**"],
        ["1,000", "1000.0", "$1,000.", "The answer is 1000, since 2 more came.", "4 * 250 = 1000\n#### 1,000"],
        ["21", "He eats 9 a day.\nSo, he needs 21 vines for the garden this year.", r"\boxed{21}", "63 / 3 = 21"],
        ["-5", "It is -5 degrees.", "Answer: −5", "The answer is -$5."],
        ["5", "So the gate is A-5."],
        ["0.5", ".5", "0.50"],
        ["<18", "The answer is <18.", "**<18**"],
        ["caf\u00e9", "Cafe\u0301!"],
        ["12", "3 * 4 = <<3*4=12>>12", "So 3 * 4 -> 12"],
    ],
)
def test_equal_results_agree(texts):
    assert [result(text) for text in texts] == [result(texts[0])] * len(texts)
    assert result(texts[0])


@pytest.mark.parametrize(
    "texts",
    [
        ["5", "-5", "1.5", "15", "A-5", "B-5"],
        ['{"a": 1}', '{"a": "1"}', '{"a": true}', "[1, 2]", "[2, 1]"],
        ["C", "C++", "C#", "👍", "👎"],
        ["<18", ">18", ">=18", "≤18", "18", "18+", "18%", "18-25", "18-30", "€18", "£18", "18kg", "18°"],
        [f"So the answer is {value}." for value in ("<18", "> 18", "18", "18+", "18%", "18-25", "18-30", "€18")],
        ["A", "A-", "A+", "A*", "-A", "a < b", "a > b", "a/b", "a & b", ":)", ":(", "?", "!", ".net", "net"],
        ["दिन", "दान", "दीन", "ไม่", "ไม้", "si", "sí", "ok 👍", "ok 👎"],
        ['"US"', '"us"', '"us "', '"1"', "1", '"1.0"', '"null"', "null", '"a-b"', '"a_b"'],
        ["It is 1/2.", "It is 3/2.", "It is 1/4.", "It is 2."],
        [
            "Paris is lovely, and its tower dates from 1889.",
            "Avoid Paris. The crowds have been dreadful since 1889.",
            "In 1889 Lyon was the better choice, as it is today.",
        ],
        ["The result is 12. Then add 8. So the total is 20.", "The result is 12. Then add 9. So the total is 21."],
        ["So the 1999 film is good.", "So the 1999 film is bad."],
        ["The answer is 1.5 million", "The answer is 1.5 billion", "The answer is 2^10", "The answer is 2^11", "2"],
        ["Since x = 2, it is even. It is not among the first 10 primes.", "10"],
        ["I would pick red, for 2 reasons.", "I would pick blue, for 2 reasons."],
    ],
)
def test_different_results_do_not_agree(texts):
    assert len({result(text) for text in texts}) == len(texts)


def test_a_chosen_field_votes_alone():
    assert result('{"label": "spam", "why": "a"}', "label") == result('{"why": "b", "label": "spam"}', "label")
    assert result('{"items": [{"n": 2}]}', "items.0.n") == "2"
    assert [result(text, "label") for text in ('{"other": 1}', "spam", "[1]")] == [None] * 3
    assert result_of(Parts(calls=[ToolCall("f", '{"city": "Rome"}')]), "city") == "Rome"


def tally(*texts, cut=()):
    choices = {at: Choice(text, "length" if at in cut else "stop", []) for at, text in enumerate(texts)}
    found = Conclave(Request([1], n=len(texts), vote=True)).tally(choices)
    return found.winner, found.consensus


def test_a_plurality_wins_then_the_medoid_and_ties_go_to_the_lowest_index():
    assert tally("a", "b", "c", "b", "d") == (1, 2)
    assert tally("c", "a", "b", "b", "a") == (1, 2)
    assert tally("red apples", "red and green apples", "green and pears") == (1, 1)
    assert tally("a", "b", "c") == (0, 1)


def test_a_field_compares_exactly():
    choices = {at: Choice(f'{{"age": "{age}"}}', "stop", []) for at, age in enumerate(["<18", ">18", ">18"])}
    found = Conclave(Request([1], n=3, vote=True, vote_on="age")).tally(choices)
    assert (found.winner, found.consensus, found.votes[0].result) == (1, 2, ">18")


def test_a_cut_off_candidate_has_no_vote():
    assert tally("7", "7", "7", "8", "8", cut=(0, 1)) == (3, 2)
    assert tally("a b", "a b", "c", cut=(0, 1)) == (2, 1)
    assert tally("7", "7", "7", cut=(0, 1, 2)) == (0, 0)


def test_the_first_candidate_keeps_its_settings_and_the_others_are_sampled():
    anchor = Sampling(temperature=0, seed=10, top_k=3)
    conclave = Conclave(Request([1], sampling=anchor, n=3, vote=True))
    assert conclave.sampling(0) == anchor
    assert conclave.sampling(2) == Sampling(temperature=0.7, seed=12, top_k=3)
    assert Conclave(Request([1], sampling=Sampling(1.2), n=3, vote=True)).sampling(1) == Sampling(1.2)


def vote(mind, seed, n=5):
    backend = FakeBackend(mind)
    engine = make_engine(backend, make_config(None, "speculative.enabled=false"))
    job = engine.submit(Request([120] * 1000, 200, Sampling(seed=seed), n=n, vote=True))
    run_all(engine)
    assert engine.scheduler.stats.prompt_tokens_computed == 1000
    return job, job.result().answer


def one_letter(choices):
    def mind(tokens, fingerprint):
        logits = babbling(tokens, fingerprint) - 100
        logits[list(choices) if len(tokens) == 1000 else END] = 0
        return logits

    return mind


def test_only_as_many_start_as_a_majority_needs():
    job, answer = vote(one_letter(b"a"), seed=0)
    assert (job.started, answer.tally.consensus, [choice.text for choice in answer.choices]) == (3, 3, ["a"])


def test_more_start_when_they_disagree_until_a_majority_or_the_last():
    outcomes = [vote(one_letter(b"abc"), seed) for seed in range(0, 100, 5)]
    assert {job.started for job, _ in outcomes} == {3, 4, 5}
    for job, answer in outcomes:
        assert job.choices[0].text == "a"
        assert answer.tally.consensus == 3 or job.started == 5
        assert answer.tally.consensus == [choice.text for choice in job.choices.values()].count(answer.choices[0].text)


def test_a_majority_stops_the_rest_in_mid_generation(monkeypatch):
    def brief_or_endless(tokens, fingerprint):
        return (babbling if tokens[1000:1001] == [ord("b")] else one_letter(b"ab"))(tokens, fingerprint)

    monkeypatch.setattr(Conclave, "wanted", lambda self, choices: 5)
    decided = [
        answer
        for _, answer in (vote(brief_or_endless, seed) for seed in range(0, 50, 5))
        if answer.tally.consensus in (3, 4)
    ]
    assert decided
    assert all(answer.completion_tokens < 20 for answer in decided)


def test_min_consensus_keeps_the_vote_going_past_a_majority():
    request = Request([120] * 1000, 9, n=5, vote=True, min_consensus=5)
    assert run_all(make_engine(FakeBackend(one_letter(b"a"))), request)[0].answer.tally.consensus == 5
