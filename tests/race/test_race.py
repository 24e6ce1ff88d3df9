import json
import shlex
import sys
import time
from pathlib import Path

import psutil
import pytest

from benchmarks.race import report, results, turns
from benchmarks.race.__main__ import main
from benchmarks.race.results import Reply, Result, Run

STUB = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("stub_server.py")), "{port}", "{state}"])


def write_job(path, words):
    lines = [{"body": {"messages": [{"role": "user", "content": word}]}, "expect": ["YES"]} for word in words]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return str(path)


def timed(name, command, *seconds, error=""):
    return Run(name, command, sum(seconds), [Reply(each, "", 5, True) for each in seconds], 100, error)


def wait_until_suspended(pid):
    deadline = time.monotonic() + 30
    while psutil.Process(pid).status() != psutil.STATUS_STOPPED:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_restart_keeps_each_servers_state_and_no_process_is_left(tmp_path, capsys):
    jobs = [write_job(tmp_path / "a.jsonl", ["yes", "no"] * 5), write_job(tmp_path / "a-restart.jsonl", ["yes"])]
    servers = ["--server", f"one={STUB}", "--server", f"two={STUB}"]
    assert main([*servers, *jobs, "--limit", "9", "--model", "m", "--results", str(tmp_path / "r.json")]) == 0
    first, second = results.load(tmp_path / "r.json")
    for result, expected in ((first, ["yes m 1", "no m 1"] * 4 + ["yes m 1"]), (second, ["yes m 2"])):
        for run in result.runs:
            assert [reply.text.rpartition(" ")[0] for reply in run.replies] == expected
            assert run.peak_mb > 0
            assert not psutil.pid_exists(int(run.replies[0].text.split()[-1]))
    printed = capsys.readouterr().out
    assert "| 27 / 27 | 5 / 5 |" in printed
    assert main(["--results", str(tmp_path / "r.json")]) == 0
    assert capsys.readouterr().out == printed


def test_servers_take_turns_while_the_others_are_suspended(tmp_path, monkeypatch):
    order, ask = [], turns._ask

    def watch(server, request):
        reply = ask(server, request)
        order.append(pid := int(reply.text.split()[-1]))
        for other in {*order} - {pid}:
            wait_until_suspended(other)
        return reply

    monkeypatch.setattr(turns, "_ask", watch)
    requests = turns.read_requests(Path(write_job(tmp_path / "a.jsonl", "abcdefgh")), None, None)
    turns.race([("one", STUB), ("two", STUB)], requests, 1, tmp_path)
    assert [pid == order[0] for pid in order] == [True] * 4 + [False] * 8 + [True] * 4


def test_a_server_that_fails_is_named_and_the_rest_go_on(tmp_path, capsys):
    commands = {"good": STUB, "broken": f"{STUB} broken", "absent": "no-such-program {port}", "quits": "false {port}"}
    servers = [f"--server={name}={command}" for name, command in commands.items()]
    assert main([*servers, write_job(tmp_path / "a.jsonl", ["yes"] * 5), "--clients", "2"]) == 1
    printed, errors = capsys.readouterr()
    assert "| – | – | – | 15 / – / – / – |" in printed
    for message in ("broken is out: it answered HTTP 500", "cannot run no-such-program", "quits is out: it did not"):
        assert message in errors


def test_a_bad_job_is_refused_before_any_server_starts(tmp_path, capsys):
    (bad := tmp_path / "bad.jsonl").write_text('{"body": {}}\n{"expect": []}\n')
    assert main(["--server", "one=no-such-program {port}", write_job(tmp_path / "a.jsonl", "a"), str(bad)]) == 2
    assert capsys.readouterr().err.startswith(f"race: error: {bad}, line 2")
    with pytest.raises(SystemExit):
        main(["--server", "one=no port", str(bad)])


def test_each_rival_is_reported_at_its_best_flags(tmp_path):
    rivals = [timed("rival", "plain", 4, 4, 4), timed("rival", "drafts", 3, 3, 3), timed("rival", "x", 1, error="died")]
    result = Result("360M", "extract", 1, 3, "a host", [timed("ours", "ours", 3, 2, 1), *rivals])
    text = report.markdown([result])
    assert "| 360M | extract | 1 | 3 | 6.0 | **1.50** | 15 / 15 | 3 / 3 | 100 / 100 |" in text
    assert text.endswith("- rival on extract: `drafts`")
    sentence = report.plot(result, tmp_path / "plot.svg")
    assert "first request takes 3.00 s, the next 1 average 2.00 s, and the last 1 1.00 s" in sentence
    assert ">rival</text>" in (tmp_path / "plot.svg").read_text()
