import io
import json
import zipfile
from datetime import date, time, timedelta

import openpyxl
import pytest
import xlsxwriter

from thrice.events.definitions.patterns import compiled
from thrice.events.refusals import InvalidRequest, TooLarge
from thrice.services.datasets.formats import read_table
from thrice.services.datasets.headers import Clues
from thrice.services.datasets.sources import Source
from thrice.services.files.suites import parse_suite, suite_from
from thrice.services.scoring.filling import Unfillable, filled


def cases_in(body, name="cases.csv", **options):
    suite = json.dumps({"metrics": ["latencyMs"], "dataset": {"path": name, **options}})
    return parse_suite(suite.encode(), "s.json", (name, body.encode() if isinstance(body, str) else body)).suite.cases


def workbook(*rows, number_format=None, notes=(), merged=()):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    if number_format:
        book.active["A2"].number_format = number_format
    for cells in merged:
        book.active.merge_cells(cells)
    if notes:
        sheet = book.create_sheet("Notes", 0)
        for note in notes:
            sheet.append([note])
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("c.csv", '\ufeff Input ,EXPECTED\r\n"a, b",007\r\n\r\n,\r\nc,é\r\n'),
        ("c.csv", "input;expected\na, b;007\nc;é"),
        ("c.csv", "sep=;\ninput;expected;;\na, b;007;;\nc;é;;"),
        ("c.csv", 'Tests, spring\n\ninput,expected\n"a, b",007\nc,é'),
        ("c.csv", 'input, expected\n"a, b", 007\nc, é'),
        ("c.tsv", "Tests\t\ninput\texpected\na, b\t007\nc\té"),
        ("c.jsonl", '{"Input": "a, b", "expected": "007"}\n\n{"input": "c", "expected": "é"}'),
        ("c.jsonl", '[\n{"input": "a, b", "expected": "007"},\n{"input": "c", "expected": "é"}]'),
        ("c.jsonl", '{"input": "a, b", "expected": "007"}\r{"input": "c", "expected": "é"}\r'),
        ("c.json", '{"v": 1, "data": [{"input": "a, b", "expected": "007"}, {"input": "c", "expected": "é"}]}'),
        ("c.json", '{"input": ["a, b", "c"], "expected": ["007", "é"]}'),
        ("c.json", '{"input": {"0": "a, b", "1": "c"}, "expected": {"0": "007", "1": "é"}}'),
        (
            "c.xlsx",
            lambda: workbook(["input", "expected"], ["a, b", "007"], ["c", "é"], notes=["Read me", "Made today"]),
        ),
        (
            "c.xlsx",
            lambda: workbook(["Tests"], [], [None, "Input", "Expected"], [None, "a, b", "007"], [None, "c", "é"]),
        ),
    ],
)
def test_the_same_data_saved_another_way_gives_the_same_cases(name, body):
    cases = cases_in(body() if callable(body) else body, name)
    assert [(case.input, case.expected) for case in cases] == [("a, b", "007"), ("c", "é")]
    assert cases == cases_in('input,expected\n"a, b",007\nc,é\n')


def test_columns_fill_fields_and_are_all_vars():
    (case,) = cases_in('ID,Query,Ground Truth,response,Expected Tools,critical,tags\n7,q,t,,"a, b",Yes,"[""x""]"')
    assert (case.id, case.input, case.expected, case.output) == ("7", "q", "t", None)
    assert (case.expected_tools, case.critical, case.tags) == (("a", "b"), True, ("x",))
    assert (len(case.vars), case.vars["ground_truth"]) == (7, "t")


def test_a_fields_own_name_or_a_choice_settles_two_candidates():
    assert cases_in("question,input\na,b")[0].input == "b"
    assert cases_in("question,query\na,b", columns={"input": "Query"})[0].input == "b"


def test_a_long_cell_is_whole():
    assert cases_in("input\n" + "x" * 200_000)[0].input == "x" * 200_000


def test_another_encoding_is_read_when_named():
    assert cases_in("input\nété".encode("cp1252"), encoding="cp1252")[0].input == "été"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("input,expected\na,b\na,b,c\n\n", "cases.csv, line 3: 3 cells under 2 columns"),
        ("input,expected\na,b\na\n", "cases.csv, line 3: 1 cell under 2 columns"),
        ('input,expected\n"a,b\nc,d', "line 2: a cell opens with a quote"),
        ("question,query\na,b", '"question" and "query" could each be "input"'),
        ("input,Input\na,b", 'more than one column is named "input"'),
        ("id,input\n1,a\n1,b", 'cases.csv, line 3: more than one case has the id "1"'),
        ("input,critical\na,maybe", 'line 2: "critical" should be true or false'),
        ("input\nété".encode("cp1252"), "line 2: this is not UTF-8 text"),
        ("input\n", "has no rows"),
        ("", "has no rows"),
        ("a,__expected\nb,similar(0.8):c", 'line 2: promptfoo\'s assertion "similar"'),
        ("a,__expected\nb,not-is-json", '"not-is-json"'),
        ("a,__prefix\nb,c", "__prefix"),
    ],
)
def test_a_bad_table_names_the_place_and_the_cause(body, message):
    with pytest.raises(InvalidRequest) as refusal:
        cases_in(body)
    assert message in refusal.value.message


@pytest.mark.parametrize(
    ("cell", "rule"),
    [
        ("Note: hi", {"equals": "Note: hi"}),
        ("contains: Hi", {"contains": {"text": "Hi", "case_sensitive": True}}),
        ("not-icontains:Hi", {"not_contains": {"text": "Hi"}}),
        ("regex:^a+", {"matches": "^a+"}),
        ("is-json", {"says": "Is JSON", "json_schema": {}}),
        ("grade:Is about {{Topic}}", {"reviewed": "Is about {{ topic }}"}),
    ],
)
def test_promptfoo_assertions_become_rules(cell, rule):
    (case,) = cases_in(f"Topic,__expected,__description,__metadata:level\ncats,{cell},Pets,easy")
    assert json.loads(case.rules[0].stored()) == rule
    assert (case.name, case.tags, case.vars) == ("Pets", ("level:easy",), {"topic": "cats"})


def test_not_equals_matches_only_the_whole_text():
    pattern = compiled(cases_in("a,__expected\nb,not-equals:a (b).")[0].rules[0].not_matches)
    assert [bool(pattern.search(reply)) for reply in ("a (b).", "a (b)!", "so a (b).")] == [True, False, False]


@pytest.mark.parametrize(
    ("value", "number_format", "seen"),
    [
        (7.0, "General", "7"),
        (0.1 + 0.2, "General", "0.3"),
        (True, "General", "TRUE"),
        (0.125, "0%", "13%"),
        (0.5, "0.00%", "50.00%"),
        (7, "000", "007"),
        (-1234.5, "#,##0.00", "-1,234.50"),
        (-5, '"$"#,##0_);\\("$"#,##0\\)', "($5)"),
        (9.5, "0.00\\ [$€-40C]", "9.50 €"),
        (5551234, "000-0000", "555-1234"),
        (12345, "0.00E+00", "1.23E+04"),
        (date(2026, 12, 25), "mm-dd-yy", "2026-12-25"),
        (date(2026, 2, 1), "dd/mm/yyyy", "01/02/2026"),
        (date(2026, 2, 1), "d mmm yy", "1 Feb 26"),
        (time(19, 30), "h:mm", "19:30"),
        (time(19, 5), "h:mm AM/PM", "7:05 PM"),
        (time(15, 4), "h:mm A/P", "3:04 P"),
        (time(0, 4), "h:mm a/p", "12:04 a"),
        (date(2026, 2, 1), "mmmmm", "F"),
        (0, '0;;"none"', "none"),
        (timedelta(hours=26, minutes=3), "[h]:mm:ss", "26:03:00"),
    ],
)
def test_a_workbooks_cell_reads_as_it_is_shown(value, number_format, seen):
    assert cases_in(workbook(["input"], [value], number_format=number_format), "c.xlsx")[0].input == seen


def test_a_bad_workbook_is_refused():
    with pytest.raises(InvalidRequest, match='no sheet "Shet"'):
        cases_in(workbook(["input"], ["a"]), "c.xlsx", sheet="Shet")
    with pytest.raises(InvalidRequest, match="not an xlsx workbook"):
        cases_in("input\na", "c.xlsx")
    with pytest.raises(InvalidRequest, match="cell A2: this formula has no saved value"):
        cases_in(workbook(["input"], ["=1+1"]), "c.xlsx")


def test_a_zip_bomb_is_refused():
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb, bomb.open("a.xml", "w") as member:
        for _ in range(129):
            member.write(bytes(1024 * 1024))
    with pytest.raises(TooLarge, match="128 MB"):
        cases_in(saved.getvalue(), "c.xlsx")


def test_too_many_rows_are_refused():
    with pytest.raises(TooLarge, match="100,000"):
        cases_in("input\n" + "a\n" * 100_001)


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


def test_one_row_of_json_stays_one_case():
    (case,) = cases_in('{"input": [{"role": "user", "content": "a"}], "tags": ["x"]}', "c.json")
    assert (case.input_text, case.tags) == ("a", ("x",))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"input": "a"}\n{"input": "b",}', "line 2: .* Remove the comma"),
        ('[\n{"input": "a"},\n]', "line [23]: .* Remove the comma"),
        ('// mine\n{"input": "a"}', "line 1: .* no comments"),
        ('```json\n{"input": "a"}\n```', "line 1: .* Remove the lines of ```"),
        ("{'input': 'a'}", "line 1: .* straight double quotes"),
    ],
)
def test_json_as_people_type_it_is_refused_with_the_cure(body, message):
    with pytest.raises(InvalidRequest, match=rf"^c\.jsonl, {message}"):
        cases_in(body, "c.jsonl")


def with_rule(rule, name, body):
    return parse_suite(f"rules:\n  - not_contains: '{rule}'".encode(), "s.yaml", (name, body.encode())).suite


@pytest.mark.parametrize(
    ("column", "cure"),
    [
        ("Secret", "write {{ secret }}"),
        ("card number", "write {{ card_number }}"),
        ("price (EUR)", "Rename the column"),
    ],
)
def test_a_rule_that_would_miss_its_column_is_refused(column, cure):
    with pytest.raises(InvalidRequest, match=r"^s\.yaml:2: .* would stay as typed") as refusal:
        with_rule(f"{{{{ {column} }}}}", "c.csv", f"input,{column}\na,b")
    assert cure in refusal.value.message


def test_a_key_that_a_row_leaves_out_has_no_value_for_a_rule():
    suite = with_rule("{{ secret }}", "c.jsonl", '{"input": "a", "secret": "x"}\n{"input": "b"}')
    assert filled(suite.rules[0], suite.cases[0]).not_contains.text == "x"
    with pytest.raises(Unfillable):
        filled(suite.rules[0], suite.cases[1])


@pytest.mark.parametrize("cell", ["search, book", '["search", "book"]', "['search', 'book']", "[search, book]"])
def test_a_list_of_names_reads_the_same_however_it_was_printed(cell):
    assert cases_in(f"input\texpected_tools\nHi\t{cell}", "c.tsv")[0].expected_tools == ("search", "book")


@pytest.mark.parametrize(("value", "number_format"), [(-5, "0;;0"), (0, "0;-0;;@")])
def test_an_empty_section_of_a_format_shows_nothing(value, number_format):
    (case,) = cases_in(workbook(["n", "input"], [value, "a"], number_format=number_format), "c.xlsx")
    assert case.vars["n"] == ""


def test_a_workbooks_header_is_found_under_a_note_that_starts_with_a_known_name():
    book = workbook(["Target", "booking agent"], [], ["id", "input", "expected"], ["a", "hi", "ho"])
    assert [(case.id, case.input, case.expected) for case in cases_in(book, "c.xlsx")] == [("a", "hi", "ho")]


def test_a_cell_merged_down_gives_each_of_its_rows_the_value():
    rows = ["Tests"], ["input", "expected"], ["a", "billing"], ["b"], ["c"], ["d"], ["e", "support"], []
    cases = cases_in(workbook(*rows, merged=["A1:B1", "B3:B5", "A7:A8", "B7:B8"]), "c.xlsx")
    assert [case.expected for case in cases] == ["billing", "billing", "billing", None, "support"]


def test_the_zero_that_xlsxwriter_saves_for_a_formula_is_no_value():
    def saved(formula, **given):
        with xlsxwriter.Workbook(file := io.BytesIO()) as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["input", 0])
            sheet.write_formula(2, 0, formula, **given)
        return file.getvalue()

    for formula in ("=1+1", "{=SUM(A2:A2)+2}"):
        with pytest.raises(InvalidRequest, match="cell A3: this formula has no saved value"):
            cases_in(saved(formula), "c.xlsx")
    assert [case.input for case in cases_in(saved("=1+1", value=2), "c.xlsx")] == ["0", "2"]

    with zipfile.ZipFile(io.BytesIO(saved("=1-1"))) as old, zipfile.ZipFile(computed := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert [case.input for case in cases_in(computed.getvalue(), "c.xlsx")] == ["0", "0"]


ROWS = [{"text": "a", "n": 1}, {"text": "b", "n": 2}]


@pytest.mark.parametrize(
    "whole",
    [
        {"data": ROWS},
        {"id": "set-1", "data": ROWS},
        {"tags": ["v1", "v2"], "data": ROWS},
        {"schema": {"fields": [{"name": "text"}]}, "data": ROWS},
        {"columns": ["text", "n"], "index": [0, 1], "data": [["a", 1], ["b", 2]]},
        {"0": ROWS[0], "1": ROWS[1]},
        {"text": {"0": "a", "1": "b"}, "n": {"0": 1, "1": 2}},
        {"text": ["a", "b"], "n": [1, 2]},
    ],
)
def test_a_table_saved_as_one_object_gives_its_rows(whole):
    assert [case.vars for case in cases_in(json.dumps(whole), "c.json", columns={"input": None})] == ROWS
    assert [case.input for case in cases_in(json.dumps(whole), "c.json", columns={"input": "text"})] == ["a", "b"]


@pytest.mark.parametrize(
    "whole",
    [
        {"train": ROWS, "test": ROWS},
        {"first": {"input": "a"}, "second": {"input": "b"}},
        {"input": {"x": "a", "y": "b"}, "expected": {"x": "c", "y": "d"}},
        {"version": 1, "input": ["a", "b"]},
        {"question": "Which?", "data": [{"input": "a"}]},
        {"columns": ["input", "n"], "data": [["a"]]},
    ],
)
def test_an_object_that_holds_more_than_one_row_is_refused_with_its_keys(whole):
    with pytest.raises(InvalidRequest, match=f"Its keys are: {', '.join(whole)}"):
        cases_in(json.dumps(whole), "c.json")
    assert len(cases_in(json.dumps([whole]), "c.json", columns={"input": None})) == 1


def test_a_row_may_hold_a_list_of_objects():
    (case,) = cases_in('{"input": "a", "context": [{"id": 1}, {"id": 2}]}', "c.json")
    assert case.input == "a"


@pytest.mark.parametrize(
    ("column", "placeholder"),
    [("secret", "{{Secret}}"), ("SECRET", "{{Secret}}"), ("Secret Word", "{{ Secret Word }}")],
)
def test_an_assertion_finds_its_column_in_any_spelling(column, placeholder):
    (case,) = cases_in(f"input,{column},__expected\nhi,swordfish,not-contains:{placeholder}")
    assert filled(case.rules[0], case).not_contains.text == "swordfish"


@pytest.mark.parametrize("placeholder", ["{{secret | lower}}", "{{secrte}}", "{{vars.secret}}", "{% if secret %}"])
def test_an_assertion_that_would_not_be_filled_is_refused(placeholder):
    with pytest.raises(InvalidRequest, match=r"line 2: .* would stay as typed.* input, secret") as refusal:
        cases_in(f"input,secret,__expected\nhi,swordfish,not-contains:{placeholder}")
    assert placeholder in refusal.value.message


def test_a_rule_with_a_filter_is_refused():
    with pytest.raises(InvalidRequest, match="would stay as typed"):
        with_rule("{{ secret | lower }}", "c.csv", "input,secret\na,b")


def test_a_key_that_a_row_leaves_out_has_no_value_for_its_assertion():
    _, case = cases_in('{"input": "a", "key": "x"}\n{"input": "b", "__expected": "not-contains:{{key}}"}', "c.jsonl")
    with pytest.raises(Unfillable):
        filled(case.rules[0], case)


CONNECTION = {"ref": "agent:a", "connection": "a"}


def sent_to(targets, name, body, **options):
    suite = {"targets": targets, "metrics": ["latencyMs"], "dataset": {"path": name, **options}}
    return parse_suite(json.dumps(suite).encode(), "s.json", (name, body.encode())).suite.cases


@pytest.mark.parametrize("targets", [[], [CONNECTION], [{"ref": "prompt:p", "model": "m", "prompt": "Answer."}]])
@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("c.jsonl", '{"input": "hi"}\n{"question": "ho"}', 'line 2: this row has no "input".* input, question'),
        ("c.csv", "question,notes\nhi,a\n,b", 'line 3: this row has no "question".* question, notes'),
        ("c.csv", "prompt,notes\nhi,a", 'has no column for "input".* prompt, notes'),
    ],
)
def test_a_row_with_nothing_to_say_is_refused(targets, name, body, message):
    with pytest.raises(InvalidRequest, match=message):
        sent_to(targets, name, body)


def test_a_row_needs_no_input_with_a_prompt_for_its_columns_an_output_or_leave():
    assert sent_to([CONNECTION | {"prompt": "On {{ topic }}"}], "c.csv", "topic\ncats")
    assert sent_to([CONNECTION], "c.csv", "topic,output\ncats,Meow")
    assert sent_to([CONNECTION], "c.csv", "topic\ncats", columns={"input": None})
    assert sent_to([], "c.csv", "id,expected\n1,cats")
