"""Python values, as the JSON that they would be over HTTP."""

import json

from pydantic_core import to_jsonable_python

from thrice.events.parsing import parse_json
from thrice.events.refusals import InvalidRequest
from thrice.events.values import Json


def as_json(value: object) -> Json:
    try:
        return parse_json(json.dumps(value, default=to_jsonable_python, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequest(f"An argument holds something that JSON cannot: {error}.") from None
