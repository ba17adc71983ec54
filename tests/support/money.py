"""Priced models and small suites, for the tests of money."""

from support.scripted import completion

PRICE = {"input": "2.00", "cached_input": "0.50", "output": "8.00"}


def using(sent, received, words="ok"):
    return completion(words, usage={"prompt_tokens": sent, "completion_tokens": received})


def priced(scripted, name="small", script=None, **fields):
    """A model's table. By default a call takes 1,000 tokens in and 1,000 out, which cost 0.01."""
    return {"url": scripted.model(name, script or using(1000, 1000)), "price": PRICE} | fields


def suite_of(cases=1, **fields):
    listed = [{"id": f"c{number}", "input": f"Question {number}"} for number in range(cases)]
    return {"id": "s", "target": "model:small", "attempts": 1, "rules": [{"contains": "ok"}], "cases": listed} | fields
