"""A table as CSV or xlsx, in which no cell is a formula. Both take long for a large table: call them in a thread."""

import csv
import io
import re

from thrice.services.reports.dataset import ResultTable
from thrice.services.reports.text import visible

EXCEL_CELL_LENGTH = 32_767
"""In UTF-16 code units."""

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?[0-9]+(?:[.,][0-9]+)?")


def as_csv(table: ResultTable) -> bytes:
    # Without the byte order mark, Excel does not read the file as UTF-8.
    with io.TextIOWrapper(file := io.BytesIO(), encoding="utf-8-sig", newline="") as text:
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        for row in table.lines():
            writer.writerow([_inert(cell) if isinstance(cell, str) else cell for cell in row])
        text.flush()
        return file.getvalue()


def _inert(text: str) -> str:
    return ("'" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else "") + visible(text)


def as_xlsx(table: ResultTable) -> bytes:
    import xlsxwriter

    with xlsxwriter.Workbook(file := io.BytesIO(), {"constant_memory": True, "use_zip64": True}) as workbook:
        sheet = workbook.add_worksheet("Results")
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(table.header) - 1, 24)
        sheet.set_row(0, None, workbook.add_format({"bold": True}))
        for down, row in enumerate(table.lines()):
            for across, cell in enumerate(row):
                if not isinstance(cell, str):
                    sheet.write(down, across, cell)
                elif (text := _within_a_cell(cell)).startswith("<r>") and text.endswith("</r>"):
                    # XlsxWriter takes such a string for markup of its own, and would write it unescaped.
                    sheet.write_rich_string(down, across, text[0], text[1], text[2:])
                elif text:
                    sheet.write_string(down, across, text)
    return file.getvalue()


def _within_a_cell(text: str) -> str:
    text = visible(text[: EXCEL_CELL_LENGTH + 1])
    if len(units := text.encode("utf-16-le")) <= 2 * EXCEL_CELL_LENGTH:
        return text
    return units[: 2 * (EXCEL_CELL_LENGTH - 1)].decode("utf-16-le", errors="ignore") + "…"
