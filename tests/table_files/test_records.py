"""JSON files and DataFrames: finding the records, and naming nested fields by their paths."""

import json

import numpy as np
import pandas as pd
import pytest

from lib.errors import BadInput
from lib.table_files.reading import read_table
from tests.table_files.samples import COLUMNS, RECORDS, ROWS, values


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


def test_sheet_chooses_among_lists_of_unnamed_rows(save):
    path = save(json.dumps({"old": ROWS[:1], "new": ROWS[1:]}), "a.json")
    with pytest.raises(BadInput, match=r"'old', 'new'.*sheet="):
        read_table(path, ["0", "1"])
    assert values(read_table(path, ["0", "1"], sheet="new")) == ROWS[1:]
    with pytest.raises(BadInput, match=r"'newest'.*'old', 'new'"):
        read_table(path, ["0", "1"], sheet="newest")


def test_ids_that_are_used_as_keys_are_not_listed_as_columns(save):
    records = [{"text": f"t{i}", "seen": {f"id{i}-{j}": {"at": j} for j in range(9)}, "by": "me"} for i in range(3000)]
    records[-1]["late"] = "x"
    path = save(json.dumps(records), "a.json")
    assert list(read_table(path)) == ["text", "by"]
    table = read_table(path, ["text", "late", "seen.id7-1.at"])
    assert table.shape == (3000, 3) and table["late"].iloc[-1] == "x" and table["seen.id7-1.at"].iloc[7] == "1"


def test_a_negative_position_counts_from_the_end():
    frame = pd.DataFrame({"steps": [[{"say": "a"}], [{"say": "b"}, {"say": "c"}, {"say": "d"}]]})
    columns = ["steps.-2.say", "steps.-1.say"]
    assert values(read_table(frame, columns)[columns]) == [["", "a"], ["c", "d"]]


def test_nested_fields_are_read_by_their_dotted_path(save):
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


def test_half_an_emoji_becomes_a_replacement_character(save):
    assert values(read_table(save('[{"text": "a\\ud83d"}]', "a.json"))) == [["a\ufffd"]]


def test_every_dataframe_dtype_becomes_text_and_the_frame_is_unchanged():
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


def test_a_named_index_is_a_column_and_a_repeated_name_is_refused():
    assert values(read_table(pd.DataFrame(RECORDS).set_index("text"), COLUMNS)) == ROWS
    with pytest.raises(BadInput, match="2 columns match"):
        read_table(pd.DataFrame([[1, 2]], columns=["a", "a"]), ["a"])
