from decimal import Decimal

from thrice.events.ledger.costs import ModelTerms, Price, Role, Usage, bill
from thrice.services.endpoints.usage import read_usage

PRICE = Price(input="2.00", cached_input="0.50", output="8.00")
MODELS = {
    "small": ModelTerms(name="small", provider="Acme", price=PRICE),
    "mine": ModelTerms(name="mine", provider="Acme", price=PRICE, own_key=True),
    "unknown": ModelTerms(name="unknown", provider="Acme"),
}


def bill_for(*reports):
    return bill([read_usage(reported, Role.AGENT, "small") for reported in reports], MODELS)


def test_cached_input_is_part_of_the_input():
    reported = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 600}}
    assert bill_for(reported).model_dump(mode="json")["billed"] == "0.0011"


def test_reasoning_that_only_the_total_shows_is_billed_as_output():
    reported = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115, "prompt_tokens_details": None}
    (line,) = bill_for(reported).lines
    assert (line.output_tokens, line.cached_tokens, line.amount) == (105, 0, Decimal("0.00086"))


def test_many_small_calls_add_up_exactly():
    assert bill_for(*[{"prompt_tokens": 1, "completion_tokens": 0}] * 3000).billed == Decimal("0.006")


def test_your_own_key_is_in_the_total_and_not_in_the_bill():
    usage = [Usage(role=Role.AGENT, model="mine", output_tokens=1000)]
    usage += [Usage(role=Role.REVIEWER, model="small", input_tokens=1000)]
    both = bill(usage, MODELS)
    assert (both.total, both.billed) == (Decimal("0.01"), Decimal("0.002"))


def test_no_price_and_no_usage_are_named_and_never_free():
    unknown = bill([Usage(role=Role.AGENT, model="unknown", input_tokens=5)], MODELS)
    silent = bill_for(None)
    assert (unknown.unpriced, unknown.lines[0].amount) == (("unknown",), None)
    assert (silent.unpriced, silent.lines[0].amount) == (("small",), None)
