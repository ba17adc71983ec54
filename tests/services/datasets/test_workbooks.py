import io
import zipfile
from datetime import date, time, timedelta

import pytest
import xlsxwriter

from support.data_sets import cases_in, workbook
from thrice.events.refusals import InvalidRequest, TooLarge


@pytest.mark.parametrize(
    ("value", "number_format", "seen"),
    [
        (7.0, "General", "7"),
        (0.1 + 0.2, "General", "0.3"),
        (True, "General", "TRUE"),
        (0.125, "0%", "13%"),
        (0.5, "0.00%", "50.00%"),
        (7, "000", "007"),
        (-1234.5, "#,##0.00", "-1,234.50"),
        (-5, '"$"#,##0_);\\("$"#,##0\\)', "($5)"),
        (9.5, "0.00\\ [$€-40C]", "9.50 €"),
        (5551234, "000-0000", "555-1234"),
        (12345, "0.00E+00", "1.23E+04"),
        (date(2026, 12, 25), "mm-dd-yy", "2026-12-25"),
        (date(2026, 2, 1), "dd/mm/yyyy", "01/02/2026"),
        (date(2026, 2, 1), "d mmm yy", "1 Feb 26"),
        (time(19, 30), "h:mm", "19:30"),
        (time(19, 5), "h:mm AM/PM", "7:05 PM"),
        (time(15, 4), "h:mm A/P", "3:04 P"),
        (time(0, 4), "h:mm a/p", "12:04 a"),
        (date(2026, 2, 1), "mmmmm", "F"),
        (0, '0;;"none"', "none"),
        (timedelta(hours=26, minutes=3), "[h]:mm:ss", "26:03:00"),
    ],
)
def test_a_workbooks_cell_reads_as_it_is_shown(value, number_format, seen):
    assert cases_in(workbook(["input"], [value], number_format=number_format), "c.xlsx")[0].input == seen


def test_a_bad_workbook_is_refused():
    with pytest.raises(InvalidRequest, match='no sheet "Shet"'):
        cases_in(workbook(["input"], ["a"]), "c.xlsx", sheet="Shet")
    with pytest.raises(InvalidRequest, match="not an xlsx workbook"):
        cases_in("input\na", "c.xlsx")
    with pytest.raises(InvalidRequest, match="cell A2: this formula has no saved value"):
        cases_in(workbook(["input"], ["=1+1"]), "c.xlsx")


def test_a_zip_bomb_is_refused():
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb, bomb.open("a.xml", "w") as member:
        for _ in range(129):
            member.write(bytes(1024 * 1024))
    with pytest.raises(TooLarge, match="128 MB"):
        cases_in(saved.getvalue(), "c.xlsx")


@pytest.mark.parametrize(("value", "number_format"), [(-5, "0;;0"), (0, "0;-0;;@")])
def test_an_empty_section_of_a_format_shows_nothing(value, number_format):
    (case,) = cases_in(workbook(["n", "input"], [value, "a"], number_format=number_format), "c.xlsx")
    assert case.vars["n"] == ""


def test_a_workbooks_header_is_found_under_a_note_that_starts_with_a_known_name():
    book = workbook(["Target", "booking agent"], [], ["id", "input", "expected"], ["a", "hi", "ho"])
    assert [(case.id, case.input, case.expected) for case in cases_in(book, "c.xlsx")] == [("a", "hi", "ho")]


def test_a_cell_merged_down_gives_each_of_its_rows_the_value():
    rows = ["Tests"], ["input", "expected"], ["a", "billing"], ["b"], ["c"], ["d"], ["e", "support"], []
    cases = cases_in(workbook(*rows, merged=["A1:B1", "B3:B5", "A7:A8", "B7:B8"]), "c.xlsx")
    assert [case.expected for case in cases] == ["billing", "billing", "billing", None, "support"]


def test_the_zero_that_xlsxwriter_saves_for_a_formula_is_no_value():
    def saved(formula, **given):
        with xlsxwriter.Workbook(file := io.BytesIO()) as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["input", 0])
            sheet.write_formula(2, 0, formula, **given)
        return file.getvalue()

    for formula in ("=1+1", "{=SUM(A2:A2)+2}"):
        with pytest.raises(InvalidRequest, match="cell A3: this formula has no saved value"):
            cases_in(saved(formula), "c.xlsx")
    assert [case.input for case in cases_in(saved("=1+1", value=2), "c.xlsx")] == ["0", "2"]

    with zipfile.ZipFile(io.BytesIO(saved("=1-1"))) as old, zipfile.ZipFile(computed := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert [case.input for case in cases_in(computed.getvalue(), "c.xlsx")] == ["0", "0"]
