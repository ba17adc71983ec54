import json

import pytest

from thrice.events.refusals import InvalidRequest
from thrice.services.files.suites import parse_suite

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
