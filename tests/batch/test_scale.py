import sys

import pytest

from reame.cli import batch, main
from reame.jobs.service import open_service


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_follow_the_files_size(job):
    """Wide rows stand in for many, which would take minutes. The larger file has 36 MB more."""
    peaks = []
    for count in 50, 500:
        job.table("text,notes\n" + "".join(f"{number},{'x' * 80_000}\n" for number in range(count)))
        with job.start("--set", "speculative.enabled=false", "--max-tokens", 1) as process:
            peaks.append(int(process.communicate(timeout=120)[0]))
        assert (process.returncode, job.text.count("\n")) == (0, count + 1)
    assert peaks[1] - peaks[0] < 12 << 10


def test_a_table_on_the_real_model(job, model_path, monkeypatch):
    monkeypatch.setattr(batch, "open_service", open_service)
    job.model = model_path
    job.table("id,country\n01,France\n02,Japan\n", prompt="What is the capital of {country}?")
    schema = job.schema(properties={"capital": {"enum": ["Tokyo", "Paris"]}}, required=["capital"])
    assert main(job.arguments(*schema, "--set", "model.context_length=512")) == 0
    assert job.text.startswith("id,country,capital,confidence,answered_by,error\n")
    found = [(row["id"], row["capital"], row["answered_by"], row["error"]) for row in job.rows]
    assert found == [("01", "Paris", "model", ""), ("02", "Tokyo", "model", "")]
    assert all(0.5 < float(row["confidence"]) < 1 for row in job.rows)
