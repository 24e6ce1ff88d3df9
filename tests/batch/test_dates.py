import json
import re

import pytest

DATE = {"type": "string", "format": "date"}


def run(job, *texts):
    job.answer = lambda prompt: json.dumps({"sold": [*re.findall(r"\d+/\d+/\d+", prompt), "2024-01-05"][0]})
    job.table("\n".join(["text", *texts]))
    return job.run(*job.schema(type="object", properties={"sold": DATE}, required=["sold"]))


@pytest.mark.parametrize(
    ("others", "date"),
    [(["02/27/24", "03/14/24"], "2024-05-02"), (["27/02/24"], "2024-02-05"), (["02/27/24", "27/02/24"], "2024-02-05")],
)
def test_a_tables_other_rows_settle_the_order_if_they_all_agree(job, others, date):
    assert run(job, "05/02/24", *others) == 0
    assert job.rows[0]["sold"] == date


def test_a_row_with_no_date_has_an_empty_cell_and_an_error(job):
    assert run(job, "See you soon", "27/02/24") == 1
    assert [(row["sold"], "sold" in row["error"]) for row in job.rows] == [("", True), ("2024-02-27", False)]
