"""Every way of saving a table gives the same cells, and an unusable file is refused with its cause."""

import bz2
import csv
import gzip
import json
import lzma
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.errors import BadInput
from lib.table_files import cells, reading
from lib.table_files.reading import read_table
from tests.table_files.samples import CLEAN, COLUMNS, LINES, RECORDS, ROWS, delimited, edit_sheet, values, zipped

SAME = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.replace("\n", "\r\n"),
    "mac.csv": unicodedata.normalize("NFD", CLEAN).replace("\n", "\r"),
    "utf16.txt": delimited([COLUMNS, *ROWS], delimiter="\t").encode("utf-16"),
    "unmarked-le.csv": CLEAN.encode("utf-16-le"),
    "unmarked-be.csv": CLEAN.encode("utf-16-be"),
    "tabs.tsv": delimited([COLUMNS, *ROWS], delimiter="\t"),
    "semicolons.CSV": "sep=;\n" + delimited([COLUMNS, *ROWS], delimiter=";"),
    "title.csv": "Tickets,\n\n" + CLEAN,
    "empty-rows.csv": delimited([COLUMNS, [], ROWS[0], ["", " "], *ROWS[1:], ["  "]]),
    "trailing-separator.csv": delimited([[*row, ""] for row in [COLUMNS, *ROWS]]),
    "trailing-separator-in-rows.csv": delimited([COLUMNS, *([*row, ""] for row in ROWS)]),
    "spaces.csv": delimited([COLUMNS, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "joined.csv": delimited([COLUMNS, ROWS[0], ["\ufefftext", "Category"], *ROWS[1:]]),
    "fenced.csv": f"```csv\n{CLEAN}```\n",
    "list.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"tags": ["a"], "result": {"items": RECORDS}}),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)).encode("utf-16"),
    "jq.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "list.jsonl": json.dumps(RECORDS),
    "no-suffix": json.dumps(RECORDS),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.csv": gzip.compress(CLEAN.encode("utf-16")),
    "unpacked.csv.gz": CLEAN,
    "packed.jsonl.bz2": bz2.compress(LINES.encode()),
    "packed.xz": lzma.compress(LINES.encode()),
    "packed.zip": zipped(**{"in/": "", "in/a.csv": CLEAN, "__MACOSX/in/._a.csv": "x"}),
    "split.json": pd.DataFrame(RECORDS, index=["a", "b", "c"]).to_json(orient="split"),
    "table.json": json.dumps({"result": {"rows": ROWS, "headers": COLUMNS, "tags": ["a", "b"]}}),
}


@pytest.mark.parametrize("columns", [COLUMNS, []])
@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_table(save, name, columns):
    table = read_table(save(SAME[name], name), columns)
    assert list(table) == COLUMNS
    assert values(table) == ROWS
    assert set(table.dtypes) == {np.dtype(object)}


REFUSED = [
    ("a.csv", "", "empty"),
    ("a.xlsx", "", "empty"),
    ("a.csv", "text,category\n", "no rows"),
    ("a.csv", "text,label\na,b\n", "no column 'category'.*'text', 'label'"),
    ("a.csv", "text;label\na, b;c\n", "no column 'category'.*'text', 'label'"),
    ("a.csv", "text,Text ,category\na,b,c\n", "2 columns match 'text'"),
    ("a.csv", "text,text,category\na,b,c\n", "2 columns match 'text'"),
    ("a.csv", 'text,category\n"a\nb",c\nd, e,f\n', "line 4 has 3.*quotes"),
    ("a.csv", "text,category\na,b\nc,d\ne, f,\n", "line 4 has 3"),
    ("a.csv", "text,category\na,b\nbroken\nline,c\n", "line 3 has 1.*line break"),
    ("a.csv", 'text,category\na,b\n"c,d\ne,f\n', "quote on line 3"),
    ("a.csv", 'text,category\n"a,b\n"c",d\n', "quote on line 2"),
    ("a.tsv", 'text\tcategory\n"a\tb\nc 5"\td\n', "quote on line 2 joins"),
    ("a.csv", "text,category\na,1\nb,1\nTotal,2\n", "line, 4.*summary"),
    ("a.csv", bytes(range(256)), "binary"),
    ("a.pdf", "%PDF-1.7\ntext,category\na,b\n", "binary"),
    ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "can't be unpacked"),
    ("a.out", zipped(b="[]"), "zip archive holds 'b'.*no rows"),
    ("a.zip", zipped(a=CLEAN, b=CLEAN), "zip archive of 'a', 'b'"),
    ("a.json", json.dumps({"columns": ["text", "text"], "data": ROWS}), "2 columns match"),
    ("a.json", json.dumps([{"text": "a", "meta": {"kind": "b"}}]), "no column 'category'.*'text', 'meta.kind'"),
    ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", r"Save it as \.xlsx"),
    ("a.xlsx", b"PK\x03\x04 cut short", "damaged"),
    ("a.jsonl", '{"text": "a"}\n\n{"text": "b"\n{"text": "c"}', "starts on line 3 is broken"),
    ("a.json", '[\n{"text": "a"},\n{"text": b}]', "line 3 column"),
    ("a.json", '[{"text": "a", "text": "b"}]', "'text' repeats"),
    ("a.json", '[{"text": 1, "Text": 2}]', "record 1, two fields"),
    ("a.json", '[{"text": "a"}, 3]', "record 2.*not an object"),
    ("a.json", json.dumps({"train": RECORDS, "test": RECORDS}), "several.*'train', 'test'"),
    ("a.json", pd.DataFrame(RECORDS).to_json(), 'orient="records"'),
    ("a.json", "[]", "no rows"),
    ("a.json", "[" * 100_000, "nested too deeply"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_refusals_name_the_file_and_the_cause(save, name, content, message):
    with pytest.raises(BadInput, match=f"{name}: .*{message}"):
        read_table(save(content, name), COLUMNS)


def test_a_source_that_is_not_a_file_is_refused(tmp_path):
    for source, message in [(tmp_path, "folder"), (tmp_path / "no.csv", "no such file"), ([], "DataFrame")]:
        with pytest.raises(BadInput, match=message):
            read_table(source)


def test_files_over_a_size_limit_are_refused(save, workbook, monkeypatch):
    path = save("")
    with path.open("wb") as file:
        file.truncate(cells.MAX_BYTES + 1)
    with pytest.raises(BadInput, match="limit of 200 MB"):
        read_table(path)
    monkeypatch.setattr(cells, "MAX_CELLS", 1000)
    wide = save(",".join(COLUMNS) + "," * 98 + "\n" + "a,b\n" * 50)
    assert len(read_table(wide, COLUMNS)) == 50
    with pytest.raises(BadInput, match="limit of 1,000 cells"):
        read_table(wide)
    with pytest.raises(BadInput, match="first 100 rows"):
        read_table(save("note,x\n" * 100 + CLEAN), COLUMNS)
    path = workbook(data=[COLUMNS, *ROWS])
    edit_sheet(path, b"<sheetData>", b"<sheetData>" + b" " * 2**21)
    monkeypatch.setattr(cells, "MAX_BYTES", 2**20)
    monkeypatch.setattr(reading, "MAX_BYTES", 2**20)
    for packed in path, save(gzip.compress(b"a,b\n" * 2**20)), save(zipped(a="a,b\n" * 2**20), "a.zip"):
        with pytest.raises(BadInput, match="Unpacked"):
            read_table(packed)


CELLS = st.text("ab07é€ ,;|\"'\n", max_size=8).map(str.strip)
TABLES = st.lists(st.lists(CELLS, min_size=2, max_size=2).filter(any), min_size=1, max_size=6)


@settings(max_examples=150)
@given(TABLES, st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_table_survives_being_saved_as_delimited_text(tmp_path_factory, rows, separator, encoding):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    path.write_bytes(delimited([COLUMNS, *rows], delimiter=separator).encode(encoding))
    assert values(read_table(path, COLUMNS)) == rows


@settings(max_examples=25)
@given(TABLES)
def test_any_table_survives_being_saved_as_json_excel_or_a_dataframe(tmp_path_factory, rows):
    frame = pd.DataFrame(rows, columns=COLUMNS)
    folder = tmp_path_factory.getbasetemp()
    frame.to_json(folder / "round.json", orient="records")
    frame.to_json(folder / "round.jsonl", orient="records", lines=True)
    frame.to_excel(folder / "round.xlsx", index=False)
    for source in frame, folder / "round.json", folder / "round.jsonl", folder / "round.xlsx":
        assert values(read_table(source, COLUMNS)) == rows
