"""Excel workbooks: choosing the sheet, and reading cells and formulas as Excel shows them."""

import numpy as np
import openpyxl
import pytest

from lib.errors import BadInput
from lib.table_files.reading import read_table, sheet_names
from tests.table_files.samples import CLEAN, COLUMNS, ROWS, edit_sheet, values


@pytest.mark.parametrize("columns", [COLUMNS, []])
def test_the_sheet_and_the_header_are_found(workbook, columns):
    data = [["Tickets"], [], *([None, *row] for row in [COLUMNS, *ROWS])]
    table = read_table(workbook(notes=[["Read me"], ["first"]], data=data, blank=[]), columns)
    assert values(table[COLUMNS]) == ROWS
    assert list(table.index) == [4, 5, 6]
    assert set(table.dtypes) == {np.dtype(object)}


def test_the_user_must_choose_between_sheets_that_both_fit(workbook):
    path = workbook(May=[COLUMNS, ROWS[0]], June=[COLUMNS, ROWS[1]])
    assert values(read_table(path, COLUMNS, sheet="june")) == [ROWS[1]]
    with pytest.raises(BadInput, match=r"sheet=.*'May', 'June'"):
        read_table(path, COLUMNS)
    with pytest.raises(BadInput, match=r"no column 'other'.*'text', 'category'.*'May'.*sheet=.*'June'"):
        read_table(path, ["other"])
    with pytest.raises(BadInput, match="no sheet 'July'"):
        read_table(path, sheet="July")


def test_only_visible_sheets_are_listed(workbook, save):
    path = workbook(May=[COLUMNS, ROWS[0]], old=[COLUMNS, ROWS[1]], June=[])
    book = openpyxl.load_workbook(path)
    book["old"].sheet_state = "hidden"
    book.save(path)
    assert (sheet_names(path), sheet_names(save(CLEAN))) == (["May", "June"], [])
    table = read_table(path, COLUMNS)
    assert (values(table), table.attrs["notes"]) == ([ROWS[0]], [])


def test_a_read_me_is_listed_after_the_data_and_points_to_it(workbook):
    path = workbook(About=[["Field", "Meaning"], ["text", "what was asked"]], Tickets=[COLUMNS, *ROWS])
    assert sheet_names(path) == ["Tickets", "About"]
    with pytest.raises(BadInput, match=r"no column 'text'.*sheet 'About'; pick another with sheet=, from: 'Tickets'"):
        read_table(path, COLUMNS, sheet="About")


def test_cells_are_read_as_excel_shows_them(workbook):
    path = workbook(data=[list("abcdef"), [7, 7.0, 0.25, False, "#DIV/0!", "x_x000D_\ny"]])
    book = openpyxl.load_workbook(path)
    book["data"]["A2"].number_format = "000"
    book.save(path)
    edit_sheet(path, b'ref="A1:F2"', b'ref="A1:A1"')
    assert values(read_table(path)) == [["007", "7", "0.25", "false", "", "x\ny"]]


def test_a_formula_gives_its_saved_result_and_is_refused_without_one(workbook):
    rows = [["text", "reward"], ["a", 0], [], ["b", "=1+1"], ["c", 3]]
    path = workbook(data=rows)
    assert list(read_table(path)["reward"]) == ["0", "", "3"]
    with pytest.raises(BadInput, match="no saved result in row 4"):
        read_table(path, ["reward"])
    edit_sheet(path, b"<v></v>", b"<v>2</v>")
    assert list(read_table(path, ["reward"])["reward"]) == ["0", "2", "3"]
    edit_sheet(path, b"</f><v>2</v>", b"</f><v>0</v>")  # The placeholder that XlsxWriter saves.
    with pytest.raises(BadInput, match="no saved result"):
        read_table(path, ["reward"])
