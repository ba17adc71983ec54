import io
import json

import openpyxl

from thrice.services.files.suites import parse_suite


def cases_in(body, name="cases.csv", **options):
    suite = json.dumps({"metrics": ["latencyMs"], "dataset": {"path": name, **options}})
    return parse_suite(suite.encode(), "s.json", (name, body.encode() if isinstance(body, str) else body)).suite.cases


def workbook(*rows, number_format=None, notes=(), merged=()):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    if number_format:
        book.active["A2"].number_format = number_format
    for cells in merged:
        book.active.merge_cells(cells)
    if notes:
        sheet = book.create_sheet("Notes", 0)
        for note in notes:
            sheet.append([note])
    book.save(saved)
    return saved.getvalue()
