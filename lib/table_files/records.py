"""This module builds a table from nested records, which come from a JSON file or a DataFrame.

A nested field becomes a column that is named by its dotted path, such as "meta.score" or "messages.-1.content".
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from random import Random
from typing import Any

import numpy as np
import pandas as pd

from ..errors import BadInput
from .cells import (
    MAX_CELLS,
    NESTED,
    build_table,
    cell_text,
    column_names,
    comparable_name,
    locate_columns,
    missing_column_error,
    quote_cell,
)

MAX_LISTED_FIELDS = 1000  # this many fields become columns when none are requested
SAMPLED_RECORDS = 1000  # those fields are found in a sample of this many records

NumberedRecords = Iterable[tuple[int, Any]]  # each record comes with its number in the file
Fields = Iterator[tuple[str, Any]]  # each value comes with its dotted path


def read_frame(frame: pd.DataFrame, columns: Sequence[str], objects: Sequence[str]) -> pd.DataFrame:
    """Read a DataFrame as `read_table` describes. A named index counts as a column."""
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    header = [_dotted_name(name) for name in frame]
    # Iterating over a float32 column would widen 0.1 to 0.10000000149. Iterating over its array keeps it as it is.
    values = [column.array if column.dtype.kind == "f" else column for _, column in frame.items()]
    records = rows_to_records(header, zip(*values, strict=True), columns)
    return records_to_table(enumerate(records, 1), "row", columns, objects)


def decode_json_cells(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Replace JSON text in these columns by its list or dict, in place. CSV and Excel can only hold them as text."""

    def decode(cell: str) -> object:
        if cell.startswith(("[", "{")):
            with suppress(ValueError):
                return json.loads(cell)
        return cell

    for column in set(columns):
        table[column] = pd.Series([decode(cell) for cell in table[column]], index=table.index, dtype=object)
    return table


def rows_to_records(header: Sequence[str], rows: Iterable[Any], columns: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Turn rows of bare values into dicts. A requested column whose name appears twice in the header is refused."""
    header_names = set(map(comparable_name, header))
    # The other columns may be paths into a cell, such as "meta.score", so their absence is no error here.
    top_level_columns = [column for column in columns if comparable_name(column) in header_names]
    locate_columns(header, top_level_columns)  # called only to raise for a repeated name
    names = column_names(header)
    return (dict(zip(names, row, strict=True)) for row in rows)


def records_have_columns(records: list[Any], columns: Sequence[str]) -> bool:
    """Return whether each of the columns occurs in at least one of the records."""
    nested = [record for record in records if isinstance(record, NESTED)]
    for column in columns:
        find = _field_finder([column], comparable_name)
        if not any(list(find(record)) for record in nested):
            return False
    return True


def records_to_table(
    records: NumberedRecords, unit: str, columns: Sequence[str], objects: Sequence[str]
) -> pd.DataFrame:
    """Build the table of the requested columns or, if none are requested, of the records' fields.

    In the columns that `objects` names, lists and dicts are kept as they are. `unit` says what the numbers count:
    "line", "row" or "record".
    """
    path_key: Callable[[str], str] = comparable_name  # gives the form in which paths are compared
    if not columns:
        records = list(records)
        columns = _available_paths([record for _, record in records])
        path_key = str  # these paths come from the records themselves, so they are matched exactly
    find = _field_finder(columns, path_key)
    object_paths = set(map(path_key, objects))

    cells_by_path: dict[str, list[object]] = {path_key(column): [] for column in columns}
    never_seen = set(cells_by_path)
    row_numbers: list[int] = []
    first_records: list[object] = []  # kept for the error message if a column turns out to be missing
    for number, record in records:
        if not isinstance(record, dict | list | None):
            raise BadInput(
                f"At {unit} {number}, {quote_cell(cell_text(record))} is not an object. "
                'Write each record as {"name": value, ...}.'
            )
        row: dict[str, object] = {}
        for path, value in find(record or {}):
            cell = _as_object(value) if path in object_paths else cell_text(value)
            if row.get(path, "") not in ("", cell):
                raise BadInput(f"At {unit} {number}, two fields have the path {quote_cell(path)}. Rename one of them.")
            row[path] = cell
        never_seen.difference_update(row)
        if all(cell == "" for cell in row.values()) and _is_empty(record):
            continue
        row_numbers.append(number)
        if len(first_records) < SAMPLED_RECORDS:
            first_records.append(record)
        for path, cells in cells_by_path.items():
            cells.append(row.get(path, ""))

    missing = [column for column in columns if path_key(column) in never_seen]
    if row_numbers and missing:
        raise missing_column_error(missing[0], _available_paths(first_records))
    return build_table({column: cells_by_path[path_key(column)] for column in columns}, row_numbers, unit)


def _dotted_name(name: object) -> str:
    """Return a DataFrame's column name as text. The levels of a MultiIndex are joined by dots."""
    levels = name if isinstance(name, tuple) else (name,)
    return ".".join(text for text in map(cell_text, levels) if text)


def _as_object(value: object) -> object:
    """Keep a list or dict as it is, and turn any other value into text."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value if isinstance(value, NESTED) else cell_text(value)


def _is_empty(record: object) -> bool:
    return not any(cell_text(value) for _, value in _leaves(record))


def _available_paths(records: list[Any]) -> list[str]:
    """Return the paths that are worth offering as columns, in order of first appearance.

    If ids are used as keys, each record has paths of its own, and there can be millions. So when there are too many
    paths, those that occur only once are dropped, and the least deeply nested of the rest are kept.
    """
    sample = Random(0).sample(range(len(records)), min(len(records), SAMPLED_RECORDS))
    counts = Counter(path for index in sorted(sample) for path, _ in _leaves(records[index]) if path)
    limit = min(MAX_LISTED_FIELDS, MAX_CELLS // max(len(records), 1))
    if len(counts) <= limit:
        return list(counts)
    recurring = [path for path, count in counts.most_common() if count > 1]
    kept = set(sorted(recurring, key=lambda path: path.count("."))[:limit])
    return [path for path in counts if path in kept]


def _leaves(value: Any, prefix: str = "") -> Fields:
    """Yield every value that holds no other values, with its path."""
    if not isinstance(value, NESTED):
        yield prefix.removesuffix("."), value
        return
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for name, child in children:
        yield from _leaves(child, f"{prefix}{str(name).strip()}.")


def _field_finder(columns: Sequence[str], path_key: Callable[[str], str]) -> Callable[[Any], Fields]:
    """Return a function that yields a record's values at these paths. Paths are compared by `path_key`.

    It descends only where a requested path leads, so the other fields of a large record cost nothing.
    """
    wanted = set(map(path_key, columns))
    parents = {path[: dot.start()] for path in wanted for dot in re.finditer(r"\.", path)}
    negative_indexes = {int(step) for path in wanted for step in path.split(".") if re.fullmatch(r"-[1-9]\d*", step)}

    @cache
    def path_of(prefix: str, name: object) -> str:
        return path_key(prefix + str(name).strip())

    def find(value: Any, prefix: str = "") -> Fields:
        children: Iterable[tuple[Any, Any]]
        if isinstance(value, dict):
            children = value.items()
        else:
            from_the_end = [(index, value[index]) for index in negative_indexes if -index <= len(value)]
            children = [*enumerate(value), *from_the_end]
        for name, child in children:
            path = path_of(prefix, name)
            if path in wanted:
                yield path, child
            if path in parents and isinstance(child, NESTED):
                yield from find(child, path + ".")

    return find
