import json
import subprocess
import sys

import jsonschema_rs
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from thrice.events.definitions.suites import Suite
from thrice.events.parsing import parse
from thrice.events.refusals import InvalidRequest, TooLarge
from thrice.services.files.suites import dump_suite, load_suite, parse_suite, suite_from, suite_schema

SHORT_FORMS = """\
target: agent:a
targets:
  - ref: agent:a
    model: m
    tools: [{name: when, parameters: {maxItems: 2}}]
    flow: {start: when, steps: {when: {instructions: 007, branches: {returns: 1.10}}, returns: {ends: true}}}
rules: [Is polite., {contains: 7}, {calls: book}, {ends_by: agent}, {calls_exactly: {calls: [ping]}}]
metrics: [latencyMs, {metric: passRate, gte: 0.8}]
tools:
  arguments: {when: {guests: 12, day: 2026-12-25, late: no, at: 19:30}, returns: [1.10, true, null, "7", 1e3]}
cases:
  - id: 1
    expected: 7
    tags: a, b
    vars: {zip: 01000, price: 1.10, guests: 2, when: no, vip: true}
    rules:
    output: {guests: 2}
  - recorded:
      - [{role: user, content: 007}, {type: function_call, name: f, arguments: {n: 1}}]
  - caller: {script: [Hi, [1, 2]]}
"""


def suite_in(text, name="suite.yaml"):
    return parse_suite(text.encode(), name).suite


@pytest.mark.parametrize("typed", ["no", "007", "19:30", "2026-12-25", "1.10", "True", "0x1F", "1e3", ".inf", "NULL"])
def test_text_keeps_what_was_typed(typed):
    suite = suite_in(f"rules: [equals: {typed}]\ncases:\n- input: {typed}\n  expected: {typed}\n")
    assert (suite.rules[0].equals, suite.cases[0].input, suite.cases[0].expected) == (typed, typed, typed)


def test_users_own_json_has_core_types_whatever_their_tools_and_steps_are_named():
    suite = suite_in(SHORT_FORMS)
    (answer,) = suite.tools["arguments"]
    assert answer.when == {"guests": 12, "day": "2026-12-25", "late": "no", "at": "19:30"}
    assert answer.returns == [1.1, True, None, "7", 1000.0]
    step = suite.targets[0].flow.steps["when"]
    assert (step.instructions, step.branches) == ("007", {"returns": "1.10"})
    assert suite.cases[0].vars == {"zip": "01000", "price": "1.10", "guests": 2, "when": "no", "vip": True}
    assert suite.cases[0].output == '{"guests": 2}'
    said, called = suite.cases[1].recorded[0].messages
    assert (said.content, called.tool_calls[0].function.arguments) == ("007", '{"n": 1}')


def test_a_bom_and_crlf_change_nothing():
    assert suite_in("\ufeff" + SHORT_FORMS.replace("\n", "\r\n")) == suite_in(SHORT_FORMS)


def test_template_syntax_in_an_input_is_only_text():
    text = "{# note #} {{ secret }} {% if"
    assert suite_in(f'rules: [a]\ncases: [input: "{text}"]').cases[0].input == text


def test_own_keys_win_over_merged_ones():
    suite = suite_in("rules: [a]\ncases:\n- &base {input: hi, expected: 01}\n- {expected: 02, <<: *base}")
    assert (suite.cases[1].input, suite.cases[1].expected) == ("hi", "02")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "suite.yaml: the file is empty"),
        ("- a", "suite.yaml: this is not a suite"),
        ("rules: [a]", "suite.yaml:1: The suite has no case"),
        ("cases: [input: a]", "suite.yaml:1: The suite checks nothing"),
        ("rules:\n- a\n- contians: b", 'suite.yaml:3: unknown rule kind "contians". Did you mean "contains"?'),
        ("rules:\n- Never says: sorry", "Put quotes around a sentence"),
        ("name: a\ndatset: a.csv", 'suite.yaml:2: unknown key "datset". Did you mean "dataset"?'),
        ("cases:\n- input: [{role: user}]\n- input: b\n  expcted: c", 'suite.yaml:4: unknown key "expcted"'),
        ("cases:\n- {input: Hello, friend}", "before the comma"),
        ("cases:\n- id: a\n- id: b\n- id: a", 'suite.yaml:4: more than one case has the id "a"'),
        ("name: a\nattempts: many", 'suite.yaml:2: "attempts" should be a whole number.'),
        ("tools:\n  book:\n    when: {}\n    retruns: 1", 'suite.yaml:4: unknown key "retruns"'),
        ("name: a\nname: b", 'suite.yaml:2: "name" is given twice'),
        ("cases:\n\t- input: a", "Indent with spaces"),
        ("rules:\n- contains: {{ expected }}", "suite.yaml:2: YAML reads this as keys and values. Put quotes"),
        ("rules:\n- {contains: a {{ expected }}}", "Put quotes around text with a placeholder"),
        ('id: a\nname: "open\nrules: []', "suite.yaml:2: this is not valid YAML"),
        ('rules:\n- matches: "\\d+"', "single quotes"),
        ("cases: &a [*a]", "suite.yaml:1: *a names no anchor"),
        ("name: !!python/name:os.getcwd a", "as a tag"),
        ("name: a\n---\nname: b", "suite.yaml:3: a second document"),
        ("name: é\nid: \0", "suite.yaml:2: YAML allows no control character"),
        ("dataset: cases.csv", "Upload that file with it"),
    ],
)
def test_a_bad_suite_names_the_place_and_the_cure(text, message):
    with pytest.raises(InvalidRequest) as refusal:
        suite_in(text)
    assert message in refusal.value.message


def test_a_bad_json_suite_names_the_place():
    with pytest.raises(InvalidRequest, match=r'suite.json, cases\[1\].imput: unknown key "imput"'):
        suite_in('{"cases": [{}, {"imput": "a"}]}', "suite.json")
    with pytest.raises(InvalidRequest, match=r"suite.json, line 2: this is not valid JSON"):
        suite_in('{"cases":\n[,]}', "suite.json")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("a0: &a0 lol\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "128 MB"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(70)), "64 deep"),
        ("a: " + "[" * 100_000, "64 deep"),
        ("cases: [" + "{}, " * 100_001 + "]", "100,000"),
    ],
    ids=["alias bomb", "deep by aliases", "deep", "cases"],
)
def test_a_suite_past_a_limit_is_refused(text, limit):
    with pytest.raises(TooLarge, match=limit):
        suite_in(text)


def test_a_data_set_is_found_beside_the_suite_and_follows_its_cases(tmp_path):
    (tmp_path / "faq.yaml").write_text("rules: [a]\ncases: [input: first]\ndataset: rows.csv")
    (tmp_path / "rows.csv").write_text("Question\nsecond\n")
    loaded = load_suite(tmp_path / "faq.yaml")
    assert (loaded.suite.id, loaded.mapping) == ("faq", {"input": "question"})
    assert [case.input for case in loaded.suite.cases] == ["first", "second"]


def test_an_upload_never_reads_the_disk(tmp_path):
    (tmp_path / "private.csv").write_text("input\nprivate\n")
    body = f"rules: [a]\ndataset: {tmp_path / 'private.csv'}".encode()
    assert parse_suite(body, "s.yaml", ("sent.csv", b"input\nsent\n")).suite.cases[0].input == "sent"


def test_a_python_suite_may_hold_tuples_and_paths_and_is_left_as_it_was(tmp_path):
    (tmp_path / "rows.csv").write_text("input\nhi\n")
    data = {"rules": ("a",), "dataset": tmp_path / "rows.csv"}
    assert suite_from(data, tmp_path).suite.cases[0].input == "hi"
    assert data.keys() == {"rules", "dataset"}
    with pytest.raises(InvalidRequest, match="JSON cannot"):
        suite_from({"cases": [{"vars": {"f": print}}]}, tmp_path)


def test_a_json_suite_does_not_import_yaml():
    script = """import sys; from thrice.services.files.suites import parse_suite
parse_suite(b'{"rules": ["a"], "cases": [{}]}', "s.json"); print("yaml" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


texts = (
    st.text() | st.text(" \n\t\r\x85#:-'a") | st.sampled_from(["007", "1e3", "null", "<<", "0o7", "true", "no", "7"])
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize("name", ["pulled.yaml", "pulled.json"])
@settings(max_examples=150)
@given(text=texts, value=values)
def test_a_dumped_suite_loads_back_equal(tmp_path, name, text, value):
    cases = [
        {"input": text, "vars": {text: value}, "expected": value, "tools": {text: {"returns": value}}},
        {"recorded": [[{"role": "assistant", "content": text, "extra": value}]], "tags": [text]},
        {
            "caller": {"goal": "g", "facts": {"a": value}},
            "rules": [{"calls": {"tool": "t", "arguments": {"a": value}}}],
        },
    ]
    suite = parse(Suite, {"id": "s", "rules": [text + ".", {"contains": text + "."}, {"equals": text}], "cases": cases})
    dump_suite(suite, tmp_path / name)
    assert load_suite(tmp_path / name).suite.stored() == suite.stored()


def test_a_failed_dump_leaves_nothing_behind(tmp_path):
    (tmp_path / "taken.yaml").mkdir()
    with pytest.raises(InvalidRequest, match=r"taken\.yaml"):
        dump_suite(suite_in(SHORT_FORMS), tmp_path / "taken.yaml")
    assert [path.name for path in tmp_path.iterdir()] == ["taken.yaml"]


def test_the_schema_accepts_the_short_forms_and_refuses_typos():
    schema = jsonschema_rs.validator_for(suite_schema())
    schema.validate(json.loads(json.dumps(yaml.safe_load(SHORT_FORMS), default=str)))
    schema.validate(json.loads(suite_in(SHORT_FORMS).stored()))
    schema.validate({"dataset": "a.csv"})
    schema.validate({"dataset": {"path": "a.xlsx", "sheet": 2026, "columns": {"input": "q"}}})
    for wrong in ({"rules": [{"contians": "a"}]}, {"cases": [{"imput": "a"}]}, {"attempts": 101}):
        assert not schema.is_valid(wrong)


@pytest.mark.parametrize(
    ("text", "message"),
    [("id:\xa0a\nname: b", ":1: .* no-break space"), ("```yaml\nid: a\n```", ":1: .* Remove the lines of ```")],
)
def test_yaml_that_was_pasted_names_what_came_with_it(text, message):
    with pytest.raises(InvalidRequest, match=message):
        suite_in(text)
