import pytest

from support.scripted import completion, in_turn, tool_call
from thrice.services.wording import Language

MODEL = {"model": "small"}
GOAL = {"goal": "Book for Friday", "persona": "In a hurry", "facts": {"name": "Ada"}}
KEPT_ROLE = {"verdicts": [], "caller": {"reason": "Fine.", "quote": None, "kept_role": True}}


@pytest.fixture(autouse=True)
def _models(scripted):
    scripted.model("small")
    scripted.model("judge", KEPT_ROLE)


def lines(done):
    return [message.content for message in done.messages]


async def test_each_attempt_takes_its_own_phrasing(rehearsal):
    attempts = await rehearsal.start(MODEL, {"caller": {"script": [["a", "b"], "c"]}})
    done = [await attempts.make(0, 0, number) for number in (1, 2, 3)]
    assert [lines(each)[0] for each in done] == ["a", "b", "a"]
    assert (lines(done[1]), done[1].ended_by) == (["b", "echo: b", "c", "echo: c"], "caller")


async def test_words_beside_the_end_mark_reach_the_agent(rehearsal, scripted):
    scripted.model("actor", "Yes, book it. [END]")
    done = await rehearsal.attempt(MODEL, {"caller": GOAL})
    assert (lines(done), done.ended_by) == (["Yes, book it.", "echo: Yes, book it."], "caller")
    assert {line.role for line in done.usage} == {"agent", "caller", "reviewer"}
    assert "caller" in done.prompt_versions


@pytest.mark.parametrize("nothing", ["", " \n", "[END]"])
async def test_a_caller_that_says_nothing_is_asked_again_and_then_could_not_run(rehearsal, scripted, nothing):
    scripted.model("actor", nothing)
    done = await rehearsal.attempt(MODEL, {"caller": GOAL})
    assert Language.EN.word(done.error) == "The caller model said nothing, twice."
    assert [(line.role, line.calls) for line in done.usage] == [("caller", 2)]


async def test_a_caller_that_swaps_roles_is_off_script(rehearsal, scripted):
    line = "How can I help you today?"
    scripted.model("actor", in_turn(line, "[END]"))
    scripted.model("judge", {"verdicts": [], "caller": {"reason": "Swapped.", "quote": line, "kept_role": False}})
    check = (await rehearsal.attempt(MODEL, {"caller": GOAL})).caller
    assert (check.kept_role, check.evidence.message, check.evidence.quote) == (False, 0, line)


async def test_the_caller_sees_its_brief_and_the_spoken_lines_only(rehearsal, scripted):
    scripted.model("actor", in_turn("A table, please", "[END]"))
    scripted.model("small", in_turn(tool_call("lookup", content="One moment."), "Booked."))
    await rehearsal.attempt(MODEL, {"caller": GOAL, "tools": {"lookup": {"returns": "backstage"}}})
    last = scripted.requests_to("actor")[-1]
    assert all(word in last.messages[0]["content"] for word in ("Book for Friday", "In a hurry", "name: Ada"))
    assert last.messages[2:] == [
        {"role": "assistant", "content": "A table, please"},
        {"role": "user", "content": "One moment.\n\nBooked."},
    ]
    assert not any(word in last.text for word in ("lookup", "backstage", "sorry"))


@pytest.mark.parametrize(("third_line", "ended_by"), [("More", "limit"), ("[END]", "caller")])
async def test_the_limit_is_reached_only_by_a_caller_with_more_to_say(rehearsal, scripted, third_line, ended_by):
    scripted.model("actor", in_turn("One", "Two", third_line))
    done = await rehearsal.attempt(MODEL, {"caller": GOAL | {"max_turns": 2}})
    assert (done.ended_by, len(done.messages)) == (ended_by, 4)


async def test_a_goodbye_at_the_limit_gets_its_last_turn_and_ends_in_time(rehearsal, scripted):
    scripted.model("actor", in_turn("One", "Two", "Thanks, bye. [END]"))
    done = await rehearsal.attempt(MODEL, {"caller": GOAL | {"max_turns": 2}})
    assert (done.ended_by, lines(done)[4:]) == ("caller", ["Thanks, bye.", "echo: Thanks, bye."])
    assert [rule.passed for rule in done.rules] == [True]


async def test_the_last_line_of_a_script_is_no_goodbye(rehearsal):
    done = await rehearsal.attempt(MODEL, {"caller": {"script": ["One", "Two", "Three"], "max_turns": 2}})
    assert (done.ended_by, len(done.messages)) == ("limit", 4)


@pytest.mark.parametrize(("finish_reason", "says"), [("length", "token limit"), ("error", "caller unavailable")])
async def test_half_a_line_never_reaches_the_agent(rehearsal, scripted, finish_reason, says):
    half = completion("A table for", finish_reason=finish_reason)
    scripted.model("actor", in_turn(half, "A table for two [END]", half))
    assert lines(await rehearsal.attempt(MODEL, {"caller": GOAL}))[0] == "A table for two"
    done = await rehearsal.attempt(MODEL, {"caller": GOAL})
    assert lines(done) == []
    assert says in Language.EN.word(done.error)
