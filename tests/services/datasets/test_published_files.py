import json

import pytest

from thrice.events.refusals import InvalidRequest
from thrice.services.datasets.formats import read_table
from thrice.services.datasets.headers import Clues
from thrice.services.datasets.sources import Source
from thrice.services.files.suites import suite_from


@pytest.mark.parametrize(
    ("path", "rows", "fields"),
    [
        ("promptfoo/simple-csv/tests.csv", 4, []),
        ("promptfoo/csv-metadata/tests.csv", 3, []),
        ("promptfoo/self-grading/tests.csv", 10, ["input"]),
        ("inspect/theory_of_mind.jsonl", 100, ["input", "expected"]),
        ("azure/evaluate_test_data.jsonl", 3, ["input", "expected", "output"]),
        ("azure/data.jsonl", 5, ["input", "expected", "output"]),
        ("docugami/qna_data.csv", 195, ["input", "expected"]),
    ],
)
def test_published_data_sets_load_as_they_are(shared_data, path, rows, fields):
    loaded = suite_from({"metrics": ["latencyMs"], "dataset": path}, shared_data / "datasets")
    assert (len(loaded.suite.cases), list(loaded.mapping)) == (rows, fields)


def test_the_published_workbook_lists_its_columns_until_they_are_mapped(shared_data):
    dataset = {"path": "datasets/judgeit/sample_rag_answer_rating_input.xlsx"}
    suite = {"metrics": ["stringSimilarity"], "dataset": dataset}
    with pytest.raises(InvalidRequest, match="question, golden_text, generated_text"):
        suite_from(suite, shared_data)
    dataset["columns"] = {"expected": "golden_text", "output": "generated_text"}
    assert [case.stored_attempts for case in suite_from(suite, shared_data).suite.cases] == [1, 1, 1]


def test_csv_spectrum(shared_data):
    paths = sorted((shared_data / "csv-spectrum/csvs").iterdir())
    assert len(paths) == 11
    for path in paths:
        rows = [row for _, row in read_table(Source.read(path), Clues()).rows]
        assert rows == json.loads((shared_data / f"csv-spectrum/json/{path.stem}.json").read_bytes()), path.name
