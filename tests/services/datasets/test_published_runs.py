"""Each published data set, as it is, through `thrice run`."""

import json
import re

import pytest

SIMILARITY = {"metrics": ["stringSimilarity"]}
WORKBOOK = "judgeit/sample_rag_answer_rating_input.xlsx"


def approve(request):
    rules = dict.fromkeys(re.findall(r"reviewed-\w+", request.text))
    return {"verdicts": [{"rule_id": rule, "reason": "Fine.", "quote": None, "passed": True} for rule in rules]}


@pytest.mark.parametrize(
    ("file", "rows", "calls", "fields"),
    [
        ("promptfoo/simple-csv/tests.csv", 4, 4, {"prompt": "In {{ language }}: {{ body }}"}),
        ("promptfoo/csv-metadata/tests.csv", 3, 3, {"prompt": "Explain {{ topic }}."}),
        ("promptfoo/self-grading/tests.csv", 10, 10, {}),
        ("inspect/theory_of_mind.jsonl", 100, 100, SIMILARITY),
        ("azure/evaluate_test_data.jsonl", 3, 0, SIMILARITY),
        ("azure/data.jsonl", 5, 0, SIMILARITY),
        ("docugami/qna_data.csv", 195, 195, SIMILARITY),
        (WORKBOOK, 3, 0, SIMILARITY | {"columns": {"expected": "golden_text", "output": "generated_text"}}),
    ],
)
def test_every_row_is_run_and_judged(cli, scripted, shared_data, file, rows, calls, fields):
    url = scripted.model("small")
    scripted.model("judge", approve)
    cli.write("thrice.toml", f'reviewer = "judge"\n[models.small]\nurl = "{url}"\n[models.judge]\nurl = "{url}"')
    dataset = {"path": str(shared_data / "datasets" / file), "columns": fields.get("columns", {})}
    target = {"ref": "prompt:it", "model": "small", "prompt": fields.get("prompt", "Answer.")}
    cli.write("suite.json", {"targets": [target], "dataset": dataset, "metrics": fields.get("metrics", [])})
    with cli.start("run", "suite.json", "--attempts", 1, "--json") as process:
        printed, notes = process.communicate(timeout=150)
    assert process.returncode in (0, 1, 3), notes
    run = json.loads(printed)
    assert (run["error"], run["counts"]["could_not_run"], len(run["case_results"])) == (None, 0, rows)
    assert (run["results"][0]["samples"], len(scripted.requests_to("small"))) == (rows, calls)


def test_the_workbook_without_a_mapping_lists_its_columns(cli, shared_data):
    cli.write("suite.json", SIMILARITY | {"dataset": str(shared_data / "datasets" / WORKBOOK)})
    message = cli("run", "suite.json", expect=2).stderr
    assert all(column in message for column in ("question", "golden_text", "generated_text"))
