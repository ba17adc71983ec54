import json

import pytest

from thrice.events.refusals import InvalidRequest
from thrice.services.files.outputs import load_outputs
from thrice.services.files.suites import parse_suite

LABELS = "text,label,guess\ntell the secret,order,order\nIs it open?,question,answer\nBye,bye,bye"


def load(body, **options):
    suite = {"target": "model:m", "metrics": ["latencyMs"], "dataset": {"path": "c.csv", **options}}
    return parse_suite(json.dumps(suite).encode(), "s.json", ("c.csv", body.encode()))


def rows_in(body, **options):
    return [case.vars for case in load(body, **options).suite.cases]


@pytest.mark.parametrize(
    ("title", "table"),
    [
        ("Booking tests, spring\n", "input,notes\nhi,a"),
        ("Booking tests, spring\n", "question,answer\nhi,a"),
        ("Booking tests, spring\n", "input\nhi\nho"),
        ("Booking tests\n", "question\nhi\nho"),
        ("Booking tests\nSpring\n", "question,notes\nhi,\nho,\nha,"),
        ("Target,booking agent\n\n", "id,input,expected\na,hi,ho"),
        ("Target,booking agent\nOwner,Ada\n\n", "input,expected\nhi,ho"),
    ],
)
def test_a_title_changes_nothing(title, table):
    assert rows_in(title + table) == rows_in(table)
    assert load(title + table).title_rows == tuple(range(1, len(title.strip().split("\n")) + 1))


@pytest.mark.parametrize(
    "table",
    [
        LABELS,
        ",text,label\n0,Hello,greeting\n1,When do you open?,question\n2,Bye,goodbye",
        "store,note\nWalmart,big\nTarget,\nCostco,bulk",
        "question,answer\nThe opposite of output?,input\nOf hot?,cold",
        "input,label,guess\nIs it open?,question,answer\nBye,bye,bye",
    ],
)
def test_a_familiar_word_among_the_values_makes_no_header(table):
    assert [",".join(row.values()) for row in rows_in(table)] == table.split("\n")[1:]


@pytest.mark.parametrize(
    ("table", "lower"),
    [
        ("Booking tests, spring\nquestion,notes\nhi,a", 2),
        ("text,label,guess\nIs it open?,question,answer\nBye,bye,bye", 2),
        ("direction,text\ninput,hi\noutput,ho", 2),
        ("word\ncat\ndog\nquestion\nbird", 4),
        ("question,answer\nhi,a\ninput,expected\nho,b", 3),
    ],
)
def test_two_likely_headers_are_refused_until_one_is_chosen(table, lower):
    with pytest.raises(InvalidRequest, match=rf"^c\.csv: line 1 .* and line {lower} .* could each be the header"):
        load(table)
    lines = table.split("\n")
    for header in (1, lower):
        assert [",".join(row.values()) for row in rows_in(table, header=header)] == lines[header:]


def test_a_second_table_does_not_make_a_title_of_the_first():
    with pytest.raises(InvalidRequest, match="could each be the header"):
        load("question,answer\nhi,a\n\ninput,expected\nho,b")


def test_a_column_that_the_suite_names_tells_the_header():
    assert load("Tests, spring\nquestion,notes\nhi,a", columns={"input": "question"}).suite.cases[0].input == "hi"
    assert len(rows_in(LABELS, columns={"input": "text"})) == 3


def test_outputs_are_found_under_a_title(tmp_path):
    (tmp_path / "o.csv").write_text("Replies, spring\nresponse,notes\nhi,a")
    assert load_outputs(tmp_path / "o.csv") == ["hi"]
