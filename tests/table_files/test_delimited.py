"""Delimited text: its header, column names, separators and quoting."""

import csv

import pytest

from lib.errors import BadInput
from lib.table_files.reading import read_table
from tests.table_files.samples import COLUMNS, values


def test_columns_are_named_as_requested_and_rows_are_numbered_by_line(save):
    path = save('Category,all\n\nid, Ticket  TEXT ,Category\n1,"a\nb",x\n\n2,c,\n')
    table = read_table(path, ["ticket text", "CATEGORY", "category"])
    assert list(table) == ["ticket text", "CATEGORY", "category"]
    assert values(table) == [["a\nb", "x", "x"], ["c", "", ""]]
    assert (table.index.name, list(table.index)) == ("line", [4, 7])
    assert list(read_table(path, ["category"])["category"]) == ["x", ""]


def test_a_value_is_not_taken_for_the_header(save):
    with pytest.raises(BadInput, match="no column 'text'"):
        read_table(save("body,kind\na,image\nb,text\nc,image\n"), ["text"])


def test_unnamed_and_repeated_columns_can_be_listed_and_chosen(save):
    path = save(",note,note\n0,a,b\n1,c,d\n")
    assert list(read_table(path)) == ["column 1", "note", "note (column 3)"]
    assert values(read_table(path, ["column 1", "note (column 3)"])) == [["0", "b"], ["1", "d"]]


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        ("text;reward\na, b;0,5\nc, d;0,25\n", [], [["a, b", "0,5"], ["c, d", "0,25"]]),
        ("text\na, b\nc\n", ["text"], [["a, b"], ["c"]]),
        ('text\tcategory\n"Hi" he said\ta\n"b\tc\n', COLUMNS, [['"Hi" he said', "a"], ['"b', "c"]]),
        ("text,category,note\na,b\n", COLUMNS, [["a", "b"]]),
        ("text,category\na\u2028b,c\nd\0,e\n\0\0\n", COLUMNS, [["a\u2028b", "c"], ["d", "e"]]),
    ],
)
def test_awkward_separators_and_quotes_are_read_correctly(save, content, columns, expected):
    assert values(read_table(save(content), columns)) == expected


def test_a_very_long_cell_is_read_and_the_csv_modules_limit_is_restored(save):
    limit = csv.field_size_limit()
    assert values(read_table(save(f"text,category\n{'a' * 200_000},b\n"))) == [["a" * 200_000, "b"]]
    assert csv.field_size_limit() == limit < 200_000
