import pytest

from support.data_sets import cases_in, workbook
from thrice.events.refusals import InvalidRequest, TooLarge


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


def test_too_many_rows_are_refused():
    with pytest.raises(TooLarge, match="100,000"):
        cases_in("input\n" + "a\n" * 100_001)


@pytest.mark.parametrize("cell", ["search, book", '["search", "book"]', "['search', 'book']", "[search, book]"])
def test_a_list_of_names_reads_the_same_however_it_was_printed(cell):
    assert cases_in(f"input\texpected_tools\nHi\t{cell}", "c.tsv")[0].expected_tools == ("search", "book")
