import bz2
import csv
import gzip
import io
import json
import lzma
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.errors import BadInput
from lib.table_files import cells, reading
from lib.table_files.reading import read_table, sheets
from lib.user_data.categories import category_notes, tidy_categories

COLUMNS = ["text", "category"]
ROWS = [["Café, closed; why?", "None"], ['A 5" screen\nfor £9', "NA"], ["Where is it", "007"]]
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]


def delimited(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def zipped(**parts):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return out.getvalue()


CLEAN = delimited([COLUMNS, *ROWS])
LINES = "\n".join(map(json.dumps, RECORDS))


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            page = book.create_sheet(name)
            for row in rows:
                page.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return workbook


def edit_sheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = parts["xl/worksheets/sheet1.xml"].replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
    assert old in sheet
    parts["xl/worksheets/sheet1.xml"] = sheet.replace(old, new)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)


def values(table):
    return table.to_numpy().tolist()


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


def test_what_is_not_a_file(tmp_path):
    for source, message in [(tmp_path, "folder"), (tmp_path / "no.csv", "no such file"), ([], "DataFrame")]:
        with pytest.raises(BadInput, match=message):
            read_table(source)


def test_limits(save, workbook, monkeypatch):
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
    with pytest.raises(BadInput, match="limit of the first 100 rows"):
        read_table(save("note,x\n" * 100 + CLEAN), COLUMNS)
    path = workbook(data=[COLUMNS, *ROWS])
    edit_sheet(path, b"<sheetData>", b"<sheetData>" + b" " * 2**21)
    monkeypatch.setattr(cells, "MAX_BYTES", 2**20)
    monkeypatch.setattr(reading, "MAX_BYTES", 2**20)
    for packed in path, save(gzip.compress(b"a,b\n" * 2**20)), save(zipped(a="a,b\n" * 2**20), "a.zip"):
        with pytest.raises(BadInput, match="Unpacked"):
            read_table(packed)


def test_columns_come_back_as_requested_and_rows_by_line(save):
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
def test_delimited_details(save, content, columns, expected):
    assert values(read_table(save(content), columns)) == expected


def test_long_cell(save):
    limit = csv.field_size_limit()
    assert values(read_table(save(f"text,category\n{'a' * 200_000},b\n"))) == [["a" * 200_000, "b"]]
    assert csv.field_size_limit() == limit < 200_000


def test_any_encoding_but_utf8_is_named_and_any_can_be_given(save):
    assert read_table(save(CLEAN.encode("utf-8-sig"))).attrs["notes"] == []
    for encoding in "utf-16", "utf-16-be", "utf-32":
        table = read_table(save(CLEAN.encode(encoding)))
        assert values(table) == ROWS and f"read as {encoding}." in table.attrs["notes"][0]
    for encoding, word in ("cp1250", "Łódź"), ("shift_jis", "請求"), ("koi8-r", "счет"):
        assert values(read_table(save(f"a,b\n{word},c".encode(encoding)), encoding=encoding)) == [[word, "c"]]
    with pytest.raises(BadInput, match="line 3 is not utf-8"):
        read_table(save("a,b\né,c\n".encode() + "é,d\n".encode("cp1252")), encoding="utf-8")
    with pytest.raises(BadInput, match="no encoding 'klingon'"):
        read_table(save(CLEAN), encoding="klingon")


LETTERS = {
    "cp874": "ฉันทำบัตรหายที่สนามบิน",
    "cp932": "先月の請求書が届いていません",
    "cp949": "카드를 잃어버렸어요",
    "gbk": "我的银行卡丢了",
    "cp950": "無法登入我的帳戶",
    "cp1250": "Zásilka ještě nepřišla a potřebuji ji",
    "cp1251": "Посылка до сих пор не пришла",
    "cp1252": "Le colis n’est pas arrivé à temps",
    "cp1253": "Το δέμα δεν έφτασε ακόμα",
    "cp1254": "Siparişim hâlâ gelmedi ve yardım lazım",
    "cp1255": "החבילה עדיין לא הגיעה",
    "cp1256": "لم يصل الطرد حتى الآن",
    "cp1257": "Siuntinys dar neatvyko į mūsų namus",
    "utf-8": "Ещё 📦",
}


def read_or_refused(path):
    try:
        return values(read_table(path, COLUMNS))
    except BadInput as refusal:
        assert "encoding=" in str(refusal)
        return None


@pytest.mark.parametrize("english", [0, 5, 8000])
@pytest.mark.parametrize("encoding", LETTERS)
def test_code_pages_give_the_right_letters_or_are_refused_however_late_they_come(save, encoding, english):
    rows = [["my parcel has not come yet", "post"]] * english + [[LETTERS[encoding], "post"]] * 3
    path = save(delimited([COLUMNS, *rows]).encode(encoding))
    assert read_or_refused(path) in ([rows] if encoding == "utf-8" else [rows, None])
    assert values(read_table(path, COLUMNS, encoding=encoding)) == rows


@pytest.mark.parametrize("encoding", ["cp874", "cp932", "cp1251", "cp1253"])
def test_a_code_page_that_is_recognised_is_named(save, encoding):
    rows = [[LETTERS[encoding], "post"]] * 3
    table = read_table(save(delimited([COLUMNS, *rows]).encode(encoding)))
    assert values(table) == rows and f"read as {encoding}." in table.attrs["notes"][0]


@pytest.mark.parametrize(
    "content",
    [
        "text,category\nパスワードをリセットしたい,ログイン\n".encode("cp932"),
        "text,category\nLe colis est arrivé cassé à l'hôtel,dégât\n".encode("mac-roman"),
        ("text,category\n" + "déjà vu,b\n" * 3000).encode() + "déjà vu,b\n".encode("cp1252"),
    ],
    ids=["katakana", "mac", "mixed"],
)
def test_letters_that_are_in_doubt_are_refused(save, content):
    with pytest.raises(BadInput, match="encoding="):
        read_table(save(content), COLUMNS)


@pytest.mark.parametrize("word", ["naïve", "fee £9", "déjà", "Noël", "Ångström", "crème", "résumé"])
@pytest.mark.parametrize("sentence", ["{}", "my {} order has not come yet"])
def test_one_accented_word_is_read_rightly_or_refused(save, sentence, word):
    rows = [[sentence.format(word), "post"]]
    assert read_or_refused(save(delimited([COLUMNS, *rows]).encode("cp1252"))) in (rows, None)


@given(st.text("aéñü£€–¿«»§°", min_size=1, max_size=5), st.sampled_from(["utf-8", "utf-16"]))
def test_short_files_full_of_symbols(tmp_path_factory, word, encoding):
    path = tmp_path_factory.getbasetemp() / "short.csv"
    path.write_bytes(f"text,category\n{' '.join(word)},b\n".encode(encoding))
    assert values(read_table(path)) == [[" ".join(word), "b"]]


@pytest.mark.parametrize(
    "wrapper",
    [
        {"models": [{"name": "m"}], "rows": RECORDS},
        {"models": [{"text": "m"}], "deep": {"tags": [["a"]], "rows": RECORDS}},
        {"rows": RECORDS, "backup": {"rows": RECORDS[:1]}},
        {"columns": [{"name": name, "type": "text"} for name in COLUMNS], "rows": ROWS},
        {"range": "A1:B4", "values": [COLUMNS, *ROWS]},
        {"version": 2, "rows": {f"id{i}": record for i, record in enumerate(RECORDS)}},
    ],
)
def test_the_list_that_has_the_columns_is_read(save, wrapper):
    assert values(read_table(save(json.dumps(wrapper), "a.json"), COLUMNS)) == ROWS


def test_rows_without_names_in_a_list_that_is_chosen(save):
    path = save(json.dumps({"old": ROWS[:1], "new": ROWS[1:]}), "a.json")
    with pytest.raises(BadInput, match=r"'old', 'new'.*sheet="):
        read_table(path, ["0", "1"])
    assert values(read_table(path, ["0", "1"], sheet="new")) == ROWS[1:]


def test_ids_as_keys_are_no_columns(save):
    records = [{"text": f"t{i}", "seen": {f"id{i}-{j}": {"at": j} for j in range(9)}, "by": "me"} for i in range(3000)]
    records[-1]["late"] = "x"
    path = save(json.dumps(records), "a.json")
    assert list(read_table(path)) == ["text", "by"]
    table = read_table(path, ["text", "late", "seen.id7-1.at"])
    assert table.shape == (3000, 3) and table["late"].iloc[-1] == "x" and table["seen.id7-1.at"].iloc[7] == "1"


def test_positions_count_from_the_end_too():
    frame = pd.DataFrame({"steps": [[{"say": "a"}], [{"say": "b"}, {"say": "c"}, {"say": "d"}]]})
    columns = ["steps.-2.say", "steps.-1.say"]
    assert values(read_table(frame, columns)[columns]) == [["", "a"], ["c", "d"]]


def test_nested_fields(save):
    record = {"messages": [{"content": " é "}], "meta": {"n": 7.0, "ok": True, "no": None}, "id": 2**60 + 1}
    expected = {
        "messages": '[{"content": " é "}]',
        "messages.0.content": "é",
        "Meta.N": "7",
        "meta.ok": "true",
        "meta.no": "",
        "id": str(2**60 + 1),
    }
    for source in save(json.dumps(record), "one.jsonl"), pd.DataFrame([record]):
        assert read_table(source, list(expected)).to_dict("records") == [expected]
        assert list(read_table(source)) == ["messages.0.content", "meta.n", "meta.ok", "meta.no", "id"]


def test_half_an_emoji_can_be_encoded(save):
    assert values(read_table(save('[{"text": "a\\ud83d"}]', "a.json"))) == [["a\ufffd"]]


def test_dataframe_types():
    frame = pd.DataFrame(
        {
            "float": np.array([0.1, np.nan, 7], dtype="float32"),
            "int": pd.array([7, None, 0], dtype="Int64"),
            "bool": pd.array([True, None, False], dtype="boolean"),
            "date": pd.to_datetime(["2024-01-02", None, None]),
            3: pd.Categorical(["NA", None, "007"]),
        }
    )
    before = frame.copy()
    table = read_table(frame)
    assert values(table) == [["0.1", "7", "true", "2024-01-02", "NA"], ["7", "0", "false", "", "007"]]
    assert list(table.index) == [1, 3]
    pd.testing.assert_frame_equal(frame, before)


def test_dataframe_index_and_repeated_names():
    assert values(read_table(pd.DataFrame(RECORDS).set_index("text"), COLUMNS)) == ROWS
    with pytest.raises(BadInput, match="2 columns match"):
        read_table(pd.DataFrame([[1, 2]], columns=["a", "a"]), ["a"])


@pytest.mark.parametrize("columns", [COLUMNS, []])
def test_excel_finds_the_sheet_and_the_header(workbook, columns):
    data = [["Tickets"], [], *([None, *row] for row in [COLUMNS, *ROWS])]
    table = read_table(workbook(notes=[["Read me"], ["first"]], data=data, blank=[]), columns)
    assert values(table[COLUMNS]) == ROWS
    assert list(table.index) == [4, 5, 6]
    assert set(table.dtypes) == {np.dtype(object)}


def test_excel_asks_which_sheet(workbook):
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
    assert (sheets(path), sheets(save(CLEAN))) == (["May", "June"], [])
    table = read_table(path, COLUMNS)
    assert (values(table), table.attrs["notes"]) == ([ROWS[0]], [])


def test_a_read_me_is_listed_after_the_data_and_points_to_it(workbook):
    path = workbook(About=[["Field", "Meaning"], ["text", "what was asked"]], Tickets=[COLUMNS, *ROWS])
    assert sheets(path) == ["Tickets", "About"]
    with pytest.raises(BadInput, match=r"no column 'text'.*sheet 'About'; pick another with sheet=, from: 'Tickets'"):
        read_table(path, COLUMNS, sheet="About")


def test_excel_cells(workbook):
    path = workbook(data=[list("abcdef"), [7, 7.0, 0.25, False, "#DIV/0!", "x_x000D_\ny"]])
    book = openpyxl.load_workbook(path)
    book["data"]["A2"].number_format = "000"
    book.save(path)
    edit_sheet(path, b'ref="A1:F2"', b'ref="A1:A1"')
    assert values(read_table(path)) == [["007", "7", "0.25", "false", "", "x\ny"]]


def test_excel_formulas(workbook):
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


CELLS = st.text("ab07é€ ,;|\"'\n", max_size=8).map(str.strip)
TABLES = st.lists(st.lists(CELLS, min_size=2, max_size=2).filter(any), min_size=1, max_size=6)


@settings(max_examples=150)
@given(TABLES, st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_delimited_round_trip(tmp_path_factory, rows, separator, encoding):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    path.write_bytes(delimited([COLUMNS, *rows], delimiter=separator).encode(encoding))
    assert values(read_table(path, COLUMNS)) == rows


@settings(max_examples=25)
@given(TABLES)
def test_other_formats_round_trip(tmp_path_factory, rows):
    frame = pd.DataFrame(rows, columns=COLUMNS)
    folder = tmp_path_factory.getbasetemp()
    frame.to_json(folder / "round.json", orient="records")
    frame.to_json(folder / "round.jsonl", orient="records", lines=True)
    frame.to_excel(folder / "round.xlsx", index=False)
    for source in frame, folder / "round.json", folder / "round.jsonl", folder / "round.xlsx":
        assert values(read_table(source, COLUMNS)) == rows


def test_tidy_categories():
    messy = ["Card  Lost", "card lost", " card\xa0lost", "", "card_lost", "C", "C++", "None", "007", "7"]
    assert tidy_categories(messy) == ["card lost"] * 3 + messy[3:]
    assert tidy_categories(["a", "A"]) == tidy_categories(["A", "a"]) == ["A", "A"]


@given(st.lists(st.text("aAbB _.Ａ", max_size=3)))
def test_tidy_categories_is_stable(names):
    tidy = tidy_categories(names)
    assert tidy_categories(tidy) == tidy
    assert tidy_categories(names[::-1]) == tidy[::-1]


def test_stray_spellings_are_merged_or_named():
    cells = ["fees"] * 30 + ["C"] * 30 + ["C#"] * 30 + ["Fees,", "ｆｅｅｓ", "FEES", "feez", ""]
    assert set(tidy_categories(cells)) == {"fees", "C", "C#", "feez", ""}
    merged, rare = category_notes(cells)
    assert merged.startswith("Read the category 'FEES' as 'fees', 'Fees,' as 'fees', 'ｆｅｅｓ' as 'fees'.")
    assert "slips: 'feez'." in rare
    assert category_notes(["a", "a", "b", "."]) == category_notes([]) == []


def test_labels_written_as_lists():
    written = ['["tax"]', "['tax']", "tax", '["d\\u00e9p\\u00f4t, \\"x\\""]', "[3]", "[deleted]", "[]"]
    several = ['["tax", "fees"]', "['tax' 'fees']", "[1, 2]"]
    assert tidy_categories(written + several) == ["tax"] * 3 + ['dépôt, "x"', "3", "[deleted]"] + [""] * 4
    assert category_notes(written) == []
    (note,) = category_notes(written + several)
    assert "several labels" in note and ".0" in note


@pytest.mark.parametrize(
    ("said", "encoding"), [("\x1b[32mall good\x1b[0m", "ascii"), ("カードをなくした", "iso2022_jp")]
)
def test_escape_codes_in_ascii_bytes(said, encoding, tmp_path):
    (path := tmp_path / "log.csv").write_text(f"text,team\n{said},cards\n" + "a refund,billing\n" * 30, encoding)
    assert read_table(path).text.iloc[0] == said
