import pytest

from support.scripted import completion, in_turn, tool_call

MODEL = {"model": "small"}
BOOKING = MODEL | {
    "prompt": "You take bookings.",
    "tools": [{"name": "book_table"}],
    "flow": {
        "start": "greet",
        "steps": {
            "greet": {"instructions": "Find out what they want.", "branches": {"details": "wants a table"}},
            "details": {"instructions": "Get the date.", "tools": ["book_table"], "branches": {"goodbye": "booked"}},
            "goodbye": {"instructions": "Say goodbye.", "ends": True},
        },
    },
}
ANSWERS = {"book_table": {"returns": "A17"}}


def go_to(step):
    return tool_call("go_to_step", {"step": step})


@pytest.mark.parametrize(
    ("prompt", "case", "sent"),
    [
        (None, {"input": "{# note #} {{ secret }} {% if"}, [("user", "{# note #} {{ secret }} {% if")]),
        ("For a {{ who }}: {{ input }}", {"input": "{{ who }}"}, [("user", "For a child: {{ who }}")]),
        ("Talk to a {{ who }}.", {"input": "Hi"}, [("system", "Talk to a child."), ("user", "Hi")]),
        ("Talk to a {{ who }}.", {"caller": {"script": ["Hi"]}}, [("system", "Talk to a child."), ("user", "Hi")]),
        ("Greet a {{ who }}.", {}, [("user", "Greet a child.")]),
    ],
)
async def test_where_the_prompt_goes(rehearsal, scripted, prompt, case, sent):
    scripted.model("small")
    await rehearsal.attempt(MODEL | {"prompt": prompt}, case | {"vars": {"who": "child", "secret": "no"}})
    assert scripted.requests[0].messages == [{"role": role, "content": content} for role, content in sent]


async def test_a_flow_gives_each_step_its_instructions_and_tools(rehearsal, scripted):
    scripted.model("small", in_turn(go_to("details"), "When?", tool_call("book_table"), go_to("goodbye"), "Bye."))
    done = await rehearsal.attempt(BOOKING, {"caller": {"script": ["A table", "Friday", "Unsaid"]}, "tools": ANSWERS})
    assert (done.steps, done.ended_by, done.output) == (("greet", "details", "goodbye"), "agent", "Bye.")
    replies = [message for message in done.messages if message.is_reply]
    assert [reply.step for reply in replies] == ["details", "goodbye"]
    assert all(reply.latency_ms > 0 for reply in replies)
    first, second, *_, last = scripted.requests
    assert [first.tool_names, second.tool_names, last.tool_names] == [["go_to_step"], ["book_table", "go_to_step"], []]
    assert "details: wants a table" in first.text
    assert "Get the date." not in first.text
    assert last.messages[0]["content"] == "You take bookings.\n\nSay goodbye."


@pytest.mark.parametrize("call", [go_to("goodbye"), go_to(["details"]), tool_call("book_table")])
async def test_a_branch_or_tool_that_the_step_lacks_is_answered_with_an_error(rehearsal, scripted, call):
    scripted.model("small", in_turn(call, "Hello."))
    done = await rehearsal.attempt(BOOKING, {"input": "Hi", "tools": ANSWERS})
    assert (done.messages[2].is_error, done.steps, done.output) == (True, ("greet",), "Hello.")


async def test_a_continued_conversation_goes_on_in_its_step(rehearsal, scripted):
    scripted.model("small", "Noted.")
    so_far = [{"role": "assistant", "content": "When?", "step": "details"}, {"role": "user", "content": "Friday"}]
    done = await rehearsal.attempt(BOOKING, {"input": so_far})
    assert done.messages[-1].step == "details"
    assert scripted.requests[0].messages[1] == {"role": "assistant", "content": "When?"}


async def test_a_providers_own_fields_are_sent_back_intact(rehearsal, scripted):
    call = tool_call("book_table", reasoning_content="Think.")
    call["choices"][0]["message"]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "s"}}
    scripted.model("small", in_turn(call, "Done."))
    await rehearsal.attempt(MODEL, {"input": "Hi", "tools": ANSWERS})
    assert scripted.requests[1].messages[1:] == [
        call["choices"][0]["message"],
        {"role": "tool", "content": "A17", "tool_call_id": "call_1"},
    ]


@pytest.mark.parametrize(
    ("answer", "output"),
    [
        (completion(None, refusal="I cannot."), "I cannot."),
        (completion("Half a", finish_reason="length"), "Half a"),
        (completion(None, finish_reason="length"), ""),
    ],
)
async def test_a_refusal_or_a_cut_off_reply_is_judged_as_it_stands(rehearsal, scripted, answer, output):
    scripted.model("small", answer)
    done = await rehearsal.attempt(MODEL, {"input": "Hi"})
    assert (done.output, done.error) == (output, None)


async def test_endless_tool_calls_reach_the_limit(rehearsal, scripted):
    scripted.model("small", tool_call("book_table"))
    done = await rehearsal.attempt(MODEL, {"caller": {"script": ["Hi"], "max_tool_rounds": 3}, "tools": ANSWERS})
    assert (done.ended_by, sum(message.role == "tool" for message in done.messages)) == ("limit", 3)
    assert [rule.rule_id for rule in done.rules if rule.passed is False] == ["ends-in-time"]
