import pytest

from thrice.events.definitions.transcripts import Message


@pytest.mark.parametrize(("content", "kept"), [(None, "No."), ("", "No."), ([], "No."), ("Sorry.", "Sorry.")])
def test_a_refusal_stands_in_for_empty_content(content, kept):
    assert Message(role="assistant", content=content, refusal="No.").content == kept


@pytest.mark.parametrize(("role", "kept"), [("assistant", None), ("tool", "[]")])
def test_an_empty_list_is_no_reply_but_is_a_tools_result(role, kept):
    assert Message(role=role, content=[]).content == kept
