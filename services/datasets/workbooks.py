"""xlsx workbooks. Each cell reads as the text that a person sees in it."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from itertools import chain, islice, zip_longest
from typing import Any

import openpyxl  # type: ignore[import-untyped]
from openpyxl.utils.escape import unescape  # type: ignore[import-untyped]

from thrice.events.limits import MAX_CASES, MAX_SUITE_BYTES
from thrice.events.parsing import suggestion, whole_characters
from thrice.events.refusals import InvalidRequest, Refusal
from thrice.services.datasets.number_formats import as_seen
from thrice.services.datasets.sources import Source, too_large
from thrice.services.datasets.tables import (
    ROWS_SAMPLED,
    Cells,
    Table,
    find_header,
    name_columns,
    recognised,
    too_many_rows,
    width,
    within_limit,
)

_ROWS_OF_A_SHEET = 1_048_576
_NUMBER_OR_SHARED_TEXT_ENDS_ROW = b"</v></c></row>"
_UNCOMPUTED_FORMULA = re.compile(rb'<c r="([A-Z]{1,3}\d{1,7})"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def read_workbook(source: Source, sheet_name: str | None, known: Collection[str]) -> Table:
    try:
        with warnings.catch_warnings(action="ignore"):
            (header_row, header), *body = _header_and_body(source, sheet_name, known)
    except Refusal:
        raise
    except Exception:
        # openpyxl has no error of its own: a damaged file raises whatever its zip, XML or number parser does.
        raise InvalidRequest(
            f"{source.name}: this is not an xlsx workbook, or it is damaged or has a password. Save it again as xlsx."
        ) from None
    used = {index for cells in (header, *(cells for _, cells in body)) for index, cell in enumerate(cells) if cell}
    order = sorted(used)
    if len(order) * len(body) * len('"a":"",') > MAX_SUITE_BYTES:
        raise too_large(f"{source.name}: its rows and columns come to")

    def in_use(cells: Cells) -> Iterator[str]:
        return (cells[index] for index in order if index < len(cells))

    names = chain(in_use(header), [""] * sum(index >= len(header) for index in order))
    columns = name_columns(f"{source.name}, row {header_row}", names)
    rows = [(number, dict(zip_longest(columns, in_use(cells), fillvalue=""))) for number, cells in body]
    return Table(source.name, "row", columns, rows, header_row)


def _header_and_body(source: Source, sheet_name: str | None, known: Collection[str]) -> list[tuple[int, Cells]]:
    with zipfile.ZipFile(io.BytesIO(source.body)) as archive:
        # A member is never unpacked past the size that it declares.
        if sum(member.file_size for member in archive.infolist()) > MAX_SUITE_BYTES:
            raise too_large(f"{source.name}: unpacked, the workbook holds")
    workbook = openpyxl.load_workbook(io.BytesIO(source.body), read_only=True, data_only=True, keep_links=False)
    sheets = _candidates(source.name, workbook.worksheets, sheet_name)
    if len(sheets) > 1:
        sheets = [next((sheet for sheet in sheets if _has_known_columns(sheet, known)), sheets[0]), *sheets]
    for sheet in sheets:
        _screen(source.name, sheet)
        rows = _rows(sheet)
        if top := _from_header(rows, known):
            return [top[0], *within_limit(source.name, chain(top[1:], rows))]
    return [(1, [])]


def _from_header(rows: Iterator[tuple[int, Cells]], known: Collection[str]) -> list[tuple[int, Cells]]:
    """The header and the first rows under it."""
    top = list(islice(rows, ROWS_SAMPLED))
    return top[find_header([cells for _, cells in top], known) :] if top else []


def _has_known_columns(sheet: Any, known: Collection[str]) -> bool:
    """Tells the data from a sheet of notes before it."""
    return any(recognised(header, known) for _, header in _from_header(_rows(sheet), known)[:1])


def _candidates(name: str, sheets: list[Any], wanted: str | None) -> list[Any]:
    if wanted is None:
        return [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    if named := [sheet for sheet in sheets if sheet.title.strip().lower() == wanted.strip().lower()]:
        return named
    raise InvalidRequest(f'{name} has no sheet "{wanted}". {suggestion(wanted, (sheet.title for sheet in sheets))}')


def _screen(name: str, sheet: Any) -> None:
    """Two things that the sheet's XML shows at a glance, and that openpyxl tells slowly or not at all."""
    with sheet._get_source() as member:
        xml = member.read()
    if formula := _UNCOMPUTED_FORMULA.search(xml):
        raise InvalidRequest(
            f"{name}, cell {formula[1].decode()}: this formula has no saved value. "
            "Open the workbook in a spreadsheet program, and save it."
        )
    if xml.count(_NUMBER_OR_SHARED_TEXT_ENDS_ROW) > MAX_CASES + ROWS_SAMPLED:
        raise too_many_rows(name)


def _rows(sheet: Any) -> Iterator[tuple[int, Cells]]:
    # The range that a sheet declares is often wrong, and may be the whole grid.
    sheet.reset_dimensions()
    for number, row in enumerate(islice(sheet.iter_rows(), _ROWS_OF_A_SHEET), 1):
        cells = ["" if cell.value is None else _text(cell) for cell in row]
        if end := width(cells):
            yield number, cells[:end]


def _text(cell: Any) -> str:
    if not isinstance(cell.value, str):
        return as_seen(cell.value, cell.number_format)
    return whole_characters(unescape(cell.value)) if "_x" in cell.value else cell.value
