"""The recipe in docs/python.md, on a local cluster of two processes."""

import re
from pathlib import Path

import dask.dataframe
import pandas as pd
from dask.distributed import Client, LocalCluster

MANUAL = Path(__file__).parents[1] / "docs/python.md"


def test_each_worker_has_one_model_and_the_job_is_fitted_once(model_path, minilm_path, tmp_path):
    recipe = {}
    exec(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[-1], recipe)
    (job := tmp_path / "topics.yaml").write_text(
        "answer_with: classifier\nexamples:\n- [my card was stolen, card]\n- [I lost my card, card]\n"
        "- [rain is coming, weather]\n- [how warm is it outside, weather]\n"
    )
    texts = pd.DataFrame({"text": ["will it snow", "debit card missing"] * 6})
    settings = {"cache.directory": tmp_path / "cache", "model.threads": 1, "model.context_length": 512}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        frame = dask.dataframe.from_pandas(texts, npartitions=6)
        found = recipe["run_job"](client, frame, str(model_path), str(job), settings).compute()
        (other := tmp_path / "other.yaml").write_text(job.read_text().replace("card]", "bank]"))
        second = recipe["run_job"](client, frame, str(model_path), str(other), settings).compute()
        # Only training imports this.
        trained = client.run(lambda: "scipy.optimize" in __import__("sys").modules)
    assert list(found["answer"]) == ["weather", "card"] * 6 and found["error"].isna().all()
    assert sorted(trained.values()) == [False, True]
    assert list(second["answer"]) == ["weather", "bank"] * 6
