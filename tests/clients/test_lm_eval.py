import json
import os
import subprocess

from tests.clients.examples import KEY, MODEL

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Spain": "Madrid"}


def test_the_harness_scores_a_multiple_choice_task(base_url, tmp_path):
    rows = [{"country": country, "cities": [*CAPITALS.values()], "right": at} for at, country in enumerate(CAPITALS)]
    (tmp_path / "capitals.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task = {
        "task": "capitals",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "capitals.jsonl")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "The capital city of {{country}} is called",
        "doc_to_choice": "cities",
        "doc_to_target": "right",
        "metric_list": [{"metric": "acc"}],
    }
    (tmp_path / "capitals.yaml").write_text(json.dumps(task))
    server = f"model={MODEL},base_url={base_url}/completions,tokenizer_backend=remote,auth_token={KEY}"
    command = ["lm_eval", "--model", "local-completions", "--model_args", server, "--tasks", "capitals"]
    environment = {**os.environ, "OPENAI_API_KEY": KEY, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    subprocess.run([*command, "--include_path", tmp_path, "--output_path", tmp_path], env=environment, check=True)
    [results] = tmp_path.rglob("results_*.json")
    assert json.loads(results.read_text())["results"]["capitals"]["acc,none"] == 1
