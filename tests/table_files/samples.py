"""A small table with awkward cells, and helpers that save it in different formats."""

import csv
import io
import json
import zipfile

COLUMNS = ["text", "category"]
ROWS = [["Café, closed; why?", "None"], ['A 5" screen\nfor £9', "NA"], ["Where is it", "007"]]
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]


def delimited(rows, **dialect):
    """Return the rows as CSV text, with any options of csv.writer."""
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def zipped(**parts):
    """Return the bytes of a zip archive that holds these files."""
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return out.getvalue()


CLEAN = delimited([COLUMNS, *ROWS])
LINES = "\n".join(map(json.dumps, RECORDS))


def edit_sheet(path, old, new):
    """Replace bytes in the XML of a workbook's first sheet, to imitate files that other programs write."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = parts["xl/worksheets/sheet1.xml"].replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
    assert old in sheet
    parts["xl/worksheets/sheet1.xml"] = sheet.replace(old, new)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)


def values(table):
    """Return the table's cells as a list of rows."""
    return table.to_numpy().tolist()
