"""CSV and TSV, with whichever separator they were saved."""

import csv
import io
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from thrice.events.limits import MAX_SUITE_BYTES
from thrice.events.refusals import InvalidRequest
from thrice.services.datasets.tables import (
    ROWS_SAMPLED,
    Cells,
    Table,
    find_header,
    name_columns,
    recognised,
    width,
    within_limit,
)

_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
_CHARACTERS_SAMPLED = 1_000_000


@dataclass(frozen=True, order=True)
class _Reading:
    """How the top of a file reads with one separator. The likelier reading is the greater."""

    known_columns: int = 0
    regular_share: float = 0
    columns: int = 0
    separator: str = field(default=",", compare=False)
    title_rows: int = field(default=0, compare=False)
    spaced: bool = field(default=False, compare=False)


def read_delimited(name: str, text: str, known: Collection[str], usual_separator: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_SUITE_BYTES))
    top = text[:_CHARACTERS_SAMPLED]
    reading = max(_try(top, separator, known) for separator in dict.fromkeys([usual_separator, *_SEPARATORS]))
    rows = islice(_rows(name, text, reading.separator, spaced=reading.spaced), reading.title_rows, None)
    header_line, header = next(rows, (1, []))
    columns = name_columns(f"{name}, line {header_line}", header[: width(header)])
    body = within_limit(name, rows)
    for line, cells in body:
        if len(cells) != len(columns) and (len(cells) < len(columns) or width(cells) > len(columns)):
            raise InvalidRequest(f"{name}, line {line}: {_misfit(cells, len(columns), reading.separator)}")
    named = [(line, dict(zip(columns, cells, strict=False))) for line, cells in body]
    return Table(name, "line", columns, named, header_line)


def _try(top: str, separator: str, known: Collection[str]) -> _Reading:
    sample: list[Cells] = []
    with suppress(InvalidRequest):
        sample.extend(cells for _, cells in islice(_rows("", top, separator, strict=False), ROWS_SAMPLED))
    if not sample:
        return _Reading(separator=separator)
    title_rows = find_header(sample, known)
    header = sample[title_rows]
    columns = width(header)
    regular = sum(len(cells) == len(header) for cells in sample) / len(sample) if columns > 1 else 0
    spaced = columns > 1 and all(cell.startswith(" ") for cell in header[1:columns])
    return _Reading(recognised(header, known), regular, columns, separator, title_rows, spaced)


def _rows(
    name: str, text: str, separator: str, *, spaced: bool = False, strict: bool = True
) -> Iterator[tuple[int, Cells]]:
    """The rows that hold something, each with the line that it starts on."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=spaced, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InvalidRequest(
            f"{name}, line {line}: a cell opens with a quote and does not end with one. "
            'Put quotes around the whole cell, and double those inside it ("").'
        ) from None


def _misfit(cells: Cells, columns: int, separator: str) -> str:
    mark = _SEPARATORS[separator]
    if len(cells) > columns:
        count, cure = width(cells), f"Put quotes around a cell that holds a {mark}."
    else:
        count, cure = len(cells), f"Keep the {mark} before an empty cell, and put quotes around one with a line break."
    return f"{count} cell{'s' * (count != 1)} under {columns} column{'s' * (columns != 1)}. {cure}"
