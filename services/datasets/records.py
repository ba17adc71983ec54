"""JSON and JSON Lines: one value a line or one array, under either name."""

import io
from collections.abc import Collection, Iterator

from thrice.events.parsing import parse_json
from thrice.events.refusals import InvalidRequest
from thrice.events.values import Json
from thrice.services.datasets.sources import json_at
from thrice.services.datasets.tables import Table, name_columns, recognised, within_limit

JSON_EXTENSIONS = (".json", ".jsonl", ".ndjson")


def read_values(name: str, text: str) -> tuple[str, list[tuple[int, Json]]]:
    """What the numbers count, "line" or "item", and the numbered values."""
    text = text if "\n" in text else text.replace("\r", "\n")
    first, _, rest = text.strip().partition("\n")
    if not first or (rest and _is_json(first)):
        return "line", within_limit(name, _lines(name, text))
    whole = json_at(name, text)
    return "item", within_limit(name, enumerate(whole if isinstance(whole, list) else [whole], 1))


def _is_json(line: str) -> bool:
    try:
        parse_json(line)
    except InvalidRequest:
        return False
    return True


def _lines(name: str, text: str) -> Iterator[tuple[int, Json]]:
    # Not `splitlines`, which also cuts at characters that JSON strings may hold, such as U+2028.
    for number, line in enumerate(io.StringIO(text), 1):
        if not line.isspace():
            yield number, json_at(name, line.rstrip(), line=number)


def _rows_inside(whole: dict[str, Json], known: Collection[str]) -> list[Json] | None:
    """The rows of a table that was saved as one object: under one of its keys, or column by column."""
    parts = list(whole.values())
    if not recognised(list(whole), known):
        lists = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
        return lists[0] if len(lists) == 1 and recognised(list(lists[0][0]), known) else None
    if all(isinstance(part, dict) and part and part.keys() == parts[0].keys() for part in parts):
        # pandas keys each column's cells by the row's number.
        numbered = all(map(str.isdecimal, parts[0]))
        return [{name: cells[row] for name, cells in whole.items()} for row in parts[0]] if numbered else None
    if all(isinstance(part, list) and part and len(part) == len(parts[0]) for part in parts):
        has_messages = any(isinstance(part[0], dict) and "role" in part[0] for part in parts)
        return None if has_messages else [dict(zip(whole, cells, strict=True)) for cells in zip(*parts, strict=True)]
    return None


def as_table(name: str, unit: str, values: list[tuple[int, Json]], known: Collection[str]) -> Table:
    match values:
        case [(_, dict(whole))] if name.lower().endswith(".json") and (inside := _rows_inside(whole, known)):
            unit, values = "item", within_limit(name, enumerate(inside, 1))
    columns: dict[str, str] = {}
    names: dict[tuple[str, ...], dict[str, str]] = {}
    rows = []
    for number, value in values:
        if not isinstance(value, dict):
            raise InvalidRequest(f'{name}, {unit} {number}: expected keys and values, as in {{"input": "Hello"}}.')
        if (keys := tuple(value)) not in names:
            names[keys] = name_columns(f"{name}, {unit} {number}", keys)
            columns |= names[keys]
        if any(cell not in (None, "") for cell in value.values()):
            rows.append((number, dict(zip(names[keys], value.values(), strict=True))))
    return Table(name, unit, columns, rows)
