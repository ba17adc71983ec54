"""A booking agent whose behaviour depends on its instructions, with the models around it, for the assistants' tests.

It books any party, until the step `details` tells it to refuse large ones, or everyone.
"""

from support.money import PRICE
from support.scripted import in_turn, tool_call

INSTRUCTIONS = "Get the date and the party size.\nConfirm the booking."
GOOD = "Get the date and the party size.\nRefuse large parties: we seat up to eight.\nConfirm the booking."
HARSH = "Get the date and the party size.\nRefuse everyone."
IDLE = "Get the date and the party size, politely.\nConfirm the booking."
DRAFT = "agent:booking@draft"
COMPLAINT = {
    "name": "Complains of cold soup",
    "goal": "Complain about the soup",
    "persona": "Calm",
    "facts": {"day": "Mon"},
}


def target(instructions=INSTRUCTIONS, ref=DRAFT, **steps):
    branches = {"details": "wants a table", "complaint": "is unhappy"}
    usual = {
        "greet": {"instructions": "Find out what they want.", "branches": branches},
        "details": {"instructions": instructions},
        "complaint": {"instructions": "Apologise."},
    }
    flow = {"start": "greet", "steps": usual | steps}
    return {"ref": ref, "model": "agent", "prompt": "You take bookings for Chez Ada.", "flow": flow}


def suite(**fields):
    large = {"id": "no-large", "says": "Never books more than eight guests", "not_contains": "booked"}
    cases = [
        {"id": "large", "name": "A party of twelve", "input": "A table for twelve, please.", "rules": [large]},
        {
            "id": "small",
            "name": "A party of two",
            "input": "A table for two, please.",
            "rules": [{"contains": "booked"}],
        },
        {"id": "hours", "name": "Opening hours", "input": "When do you open?", "rules": [{"contains": "noon"}]},
    ]
    return {"id": "booking", "name": "Table booking", "attempts": 2, "targets": [target()], "cases": cases} | fields


def agent(request):
    told = request.messages[0]["content"]
    said = next(message["content"] for message in reversed(request.messages) if message["role"] == "user")
    if "go_to_step" in request.tool_names:
        step = "details" if "table" in said else "complaint" if "Complain" in said else None
        return tool_call("go_to_step", {"step": step}) if step else "We open at noon."
    if "Apologise" in told:
        return "I am sorry to hear that."
    refuses = "Refuse everyone" in told or ("Refuse large parties" in told and "twelve" in said)
    return "Sorry, we cannot seat that many." if refuses else "Done, your table is booked."


def caller(request):
    return "Complain I must: the soup was cold. [END]" if "Complain about" in request.text else "Hello there. [END]"


def rewrites(*instructions):
    return in_turn(*({"reason": "Nothing limits the party size.", "instructions": each} for each in instructions))


def models(scripted, assistant):
    """Fields of the settings. Each call costs 0.00006."""
    review = {"verdicts": [], "caller": {"reason": "It did.", "quote": None, "kept_role": True}}
    scripts = {"agent": agent, "caller": caller, "reviewer": review, "assistant": assistant}
    tables = {
        name: {"url": scripted.model(name, script), "price": PRICE, "retries": 0} for name, script in scripts.items()
    }
    return {"models": tables, "caller": "caller", "reviewer": "reviewer", "assistant": "assistant"}
