import csv
import io
import json

import openpyxl
import pytest
from lxml import etree
from markdown_it import MarkdownIt

from support.thrice_fixtures import thrice_at_work
from thrice.events.refusals import NotFound
from thrice.services.operations.downloads import GET_DATASET_CSV, GET_DATASET_XLSX, GET_JUNIT, GET_MARKDOWN

AWKWARD = "\x00\x1b[31m\uffff]]></failure>&amp; ``` <img src=x> [a](http://b.example) @ada | é😀\r\n# title"
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "{=1}", "<r><t>x</t></r></is><f>1+1</f><is><r></r>"]
TARGET = {"targets": [{"ref": "agent:echo", "connection": "echo"}], "attempts": 2}


def echo(request):
    if request["input"] == "crash":
        raise RuntimeError(AWKWARD)
    return {"reply": request["input"], "outputs": {"note": request["input"]}, "metrics": {"size": 2}}


@pytest.fixture
async def user(embedded_settings):
    async with thrice_at_work(embedded_settings, functions={"echo": echo}) as user:
        yield user


async def download(user, operation, suite):
    return (await user.call(operation, {"run_id": (await user.run(TARGET | suite)).run_id})).body


def rows_of(body):
    return list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"), newline="")))


@pytest.fixture
def valid_junit(shared_data):
    schema = etree.XMLSchema(file=str(shared_data / "schemas" / "junit" / "junit-10.xsd"))
    return lambda body: etree.fromstring(body, etree.XMLParser(schema=schema))


async def test_junit_is_valid_whatever_was_said_and_tells_errors_from_failures(user, valid_junit):
    cases = [{"id": "good", "input": "fine"}, {"id": "bad", "name": AWKWARD, "input": AWKWARD}, {"input": "crash"}]
    suite = {"id": "s", "name": AWKWARD, "rules": [{"equals": "fine", "says": AWKWARD}], "cases": cases}
    [report] = valid_junit(await download(user, GET_JUNIT, suite))
    assert [[mark.tag for mark in test] for test in report.iter("testcase")] == [[], ["failure"], ["error"]]
    assert [report.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert r"> \x00\x1b[31m\uffff]]></failure>&amp;" in report.find(".//failure").text


@pytest.mark.parametrize(
    ("checks", "marks"),
    [
        ({"rules": [{"equals": "fine"}]}, []),
        ({"rules": [{"equals": "fine"}], "metrics": [{"metric": "custom", "name": "size", "lte": 1}]}, ["failure"]),
        ({"rules": [{"equals": "fine", "required": False}]}, ["error"]),
    ],
)
async def test_junit_is_all_green_only_for_a_ready_run(user, valid_junit, checks, marks):
    report = valid_junit(await download(user, GET_JUNIT, checks | {"cases": [{"input": "fine"}]}))
    assert [mark.tag for mark in report.iter("failure", "error")] == marks


async def test_markdown_keeps_users_text_as_text(user):
    suite = {"id": "s", "name": AWKWARD, "rules": [{"equals": "fine"}], "cases": [{"name": AWKWARD, "input": AWKWARD}]}
    text = (await download(user, GET_MARKDOWN, suite)).decode()
    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    inline = [child for block in blocks for child in block.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close", "code_inline"}
    assert sum(block.type == "heading_open" for block in blocks) == 1
    assert not any("@ada" in child.content or "http://" in child.content for child in inline)
    [quoted] = [block.content for block in blocks if block.type == "fence"]
    assert "<img src=x> [a](http://b.example) @ada" in quoted
    assert text.startswith("## ❌ Not ready for production — 1 critical test failed")


async def test_markdown_fits_in_a_comment(user):
    rules = [{"not_contains": "😀" * size} for size in range(900, 905)]
    cases = [{"name": "*" * 900, "output": "😀" * 2000, "id": str(index)} for index in range(120)]
    text = (await download(user, GET_MARKDOWN, {"rules": rules, "cases": cases})).decode()
    assert len(text.encode("utf-16-le")) // 2 < 65_536
    assert f"{120 - text.count('```text')} more tests need a look" in text


async def test_the_table_has_a_row_for_each_attempt_in_the_order_of_the_suite(user):
    cases = [{"id": f"c{n}", "input": f"q{n}", "vars": {"question": f"q{n}", "outcome": n}} for n in range(130)]
    rows = rows_of(await download(user, GET_DATASET_CSV, {"rules": [{"not_contains": "q129"}], "cases": cases}))
    assert [(row["case_id"], row["attempt"]) for row in rows] == [(f"c{n}", a) for n in range(130) for a in "12"]
    assert rows[0] == {
        "case_id": "c0",
        "attempt": "1",
        "question": "q0",
        "outcome": "0",
        "note": "q0",
        "thrice_outcome": "passed",
        "output": "q0",
        "size": "2.0",
        "failed_rules": "",
        "error": "",
        "execution_url": "",
    }
    assert rows[-1]["thrice_outcome"] == "failed"


async def test_no_cell_is_a_formula(user):
    cases = [{"input": text, "vars": {"=header": text}} for text in [*FORMULAS, "-5"]]
    suite = {"attempts": 1, "rules": [{"not_contains": "never"}], "cases": cases}
    rows = rows_of(await download(user, GET_DATASET_CSV, suite))
    assert [row["'=header"] for row in rows] == [*(f"'{text}" for text in FORMULAS[:6]), *FORMULAS[6:], "-5"]
    assert [row["output"] for row in rows] == [row["note"] for row in rows] == [row["'=header"] for row in rows]
    sheet = openpyxl.load_workbook(io.BytesIO(await download(user, GET_DATASET_XLSX, suite))).active
    assert [cell.value for cell in sheet["C"]] == ["=header", *FORMULAS, "-5"]
    assert "f" not in {cell.data_type for row in sheet for cell in row}


async def test_only_the_workbook_cuts_a_long_cell(user):
    suite = {"attempts": 1, "rules": [{"not_contains": "never"}], "cases": [{"input": "a" + "😀" * 20_000}]}
    sheet = openpyxl.load_workbook(io.BytesIO(await download(user, GET_DATASET_XLSX, suite))).active
    assert sheet["C2"].value == "a" + "😀" * 16_382 + "…"
    assert rows_of(await download(user, GET_DATASET_CSV, suite))[0]["output"] == "a" + "😀" * 20_000


async def test_another_tenants_run_cannot_be_downloaded(user):
    run = await user.run(TARGET | {"rules": [{"equals": "fine"}], "cases": [{"input": "fine"}]})
    for operation in (GET_JUNIT, GET_MARKDOWN, GET_DATASET_CSV, GET_DATASET_XLSX):
        with pytest.raises(NotFound):
            await user.acting_as(tenant="globex").call(operation, {"run_id": run.run_id})


def test_export_chooses_the_format_by_extension(cli):
    cli.write("suite.yaml", {"rules": [{"equals": "a"}], "cases": [{"output": "a"}]})
    result = cli.json("run", "suite.yaml")
    openings = {"CSV": b'\xef\xbb\xbf"case_id"', "xlsx": b"pk", "xml": b"<?xml", "md": b"## ", "html": b"<!doctype"}
    for extension in (*openings, "json"):
        cli("export", "last", f"new/run.{extension}")
    for extension, opening in openings.items():
        assert (cli.folder / f"new/run.{extension}").read_bytes().lower().startswith(opening)
    assert json.loads((cli.folder / "new/run.json").read_bytes()) == result
    assert ".csv, .xlsx" in cli("export", "last", "run.pdf", expect=2).stderr
    cli("export", "run_unknown", "new/run.json", expect=2)
    assert json.loads((cli.folder / "new/run.json").read_bytes()) == result
