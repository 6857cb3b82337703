"""This module finds the records in a JSON or JSON Lines file, which may be wrapped in other objects at any depth."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pandas as pd

from ..errors import BadInput
from .cells import comparable_name, list_names, quote_cell
from .records import records_have_columns, records_to_table, rows_to_records

_NOT_SPACE = re.compile(r"\S")
_HEADER_KEY = re.compile("col|head|field|name|schema")  # a key such as "columns", whose list may name the rows' values


def read_json(
    text: str, columns: Sequence[str], objects: Sequence[str], list_path: str | None, *, one_per_line: bool
) -> pd.DataFrame:
    """Read JSON text as `read_table` describes.

    `list_path` chooses among several lists of records. With `one_per_line`, a file that holds a single object is one
    record, and is not searched for a list.
    """
    values = _top_level_values(text.replace("\0", ""))
    first_two = list(islice(values, 2))
    if len(first_two) == 1:
        [(_, document)] = first_two  # the file is a single JSON value
        if isinstance(document, dict) and not one_per_line:
            document = _choose_list(document, columns, list_path)
        if isinstance(document, list):
            records = _apply_header_row(document, columns)
            return records_to_table(enumerate(records, 1), "record", columns, objects)
    return records_to_table(chain(first_two, values), "line", columns, objects)


def _top_level_values(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value with the line on which it starts.

    JSON has one such value, JSON Lines has one on each line, and jq writes several that each span many lines.
    """
    decoder = json.JSONDecoder(object_pairs_hook=_refuse_repeated_keys)
    line = 1
    start = end = 0
    while next_value := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, next_value.start())
        start = next_value.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            raise BadInput(
                f"The JSON that starts on line {line} is broken ({error}). Correct it or export it again. The usual "
                "causes are a cut-off record, a comment, single quotes or a trailing comma."
            ) from error
        yield line, value


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quote_cell(repeated)} repeats")
    return record


def _apply_header_row(rows: list[Any], columns: Sequence[str]) -> list[Any]:
    """If the first row is a list of names that includes the requested columns, use it to name the others' values."""
    if not rows or not columns:
        return rows
    header = _as_header(rows[0], rows[1:])
    blank_record = dict.fromkeys(header)
    names_the_columns = records_have_columns([blank_record], columns)
    if names_the_columns and not records_have_columns(rows[:1], columns):
        return list(rows_to_records(header, rows[1:], columns))
    return rows


def _choose_list(document: dict[str, Any], columns: Sequence[str], list_path: str | None) -> list[Any]:
    """Return the list at `list_path`, or without one, the outermost list that has the requested columns."""
    lists = dict(_record_lists(document, "", columns))
    if not lists:
        raise BadInput('The JSON has no list of records. Save it as one list of objects (in pandas: orient="records").')
    if list_path:
        for path, records in lists.items():
            if comparable_name(path) == comparable_name(list_path):
                return records
        raise BadInput(f"The JSON has no list of records at {list_path!r}. Its lists are {list_names(list(lists))}.")

    def rank(path: str) -> tuple[bool, int]:
        """Rank objects before rows of bare values, and then outer lists before inner ones."""
        has_objects = any(isinstance(record, dict) for record in lists[path])
        return not has_objects, path.count(".")

    candidates = [path for path, records in lists.items() if records_have_columns(records, columns)]
    if not candidates:
        candidates = list(lists)  # reading the likeliest list gives an error that names its columns
    best_rank = min(map(rank, candidates))
    best = [path for path in candidates if rank(path) == best_rank]
    if len(best) > 1:
        raise BadInput(f"The JSON has several lists of records ({list_names(best)}). Name one with sheet=.")
    return lists[best[0]]


def _record_lists(parent: dict[str, Any], prefix: str, columns: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
    """Yield each list of records within this object, with its dotted path."""
    children = list(parent.values())
    could_be_keyed_by_id = len(children) > 1 and all(isinstance(child, dict) for child in children)
    if columns and could_be_keyed_by_id and records_have_columns(children, columns):
        yield prefix.removesuffix("."), children
        return
    for key, value in parent.items():
        if isinstance(value, dict):
            yield from _record_lists(value, f"{prefix}{key}.", columns)
        elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
            header = _find_header_beside(value, parent)
            records = list(rows_to_records(header, value, columns)) if header else value
            yield prefix + key, records


def _find_header_beside(rows: list[Any], parent: dict[str, Any]) -> list[str]:
    """Return the names for rows of bare values, as in {"columns": [...], "data": rows}, or [] if there are none."""
    for key, value in parent.items():
        if _HEADER_KEY.search(key.lower()) and (header := _as_header(value, rows)):
            return header
    return []


def _as_header(candidate: object, rows: list[Any]) -> list[str]:
    """Return the names in `candidate` if it has one for each value of every row, and otherwise [].

    A name is a string, a number, or an object with a "name".
    """
    row_widths = {len(row) if isinstance(row, list) else 0 for row in rows}
    if not isinstance(candidate, list) or row_widths != {len(candidate)}:
        return []
    names = [item.get("name") if isinstance(item, dict) else item for item in candidate]
    if not all(isinstance(name, str | int) for name in names):
        return []
    return list(map(str, names))
