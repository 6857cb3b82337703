"""JSON and DataFrames: records whose nested fields become columns, named by dotted path."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from random import Random
from typing import Any

import numpy as np
import pandas as pd

from ..errors import BadInput
from .cells import MAX_CELLS, NESTED, build_table, cell_text, column_names, fold, listing, locate, no_column, quoted

MOST_FIELDS = 1000  # that are listed, when none are asked for
SAMPLE = 1000  # records, from which those are learnt

Records = Iterable[tuple[int, Any]]  # each with its number in the file
_NOT_SPACE = re.compile(r"\S")


def read_json(
    text: str, columns: Sequence[str], objects: Sequence[str], chosen: str | None, *, one_per_line: bool
) -> pd.DataFrame:
    values = _json_values(text.replace("\0", ""))
    first = list(islice(values, 2))
    top = first[0][1] if len(first) == 1 else None
    if isinstance(top, dict) and not one_per_line:
        top = _choose_list(top, columns, chosen)
    if isinstance(top, list):
        header = _header({"header": top[0]}, top[1:]) if top else []
        if columns and _has_columns([dict.fromkeys(header)], columns) and not _has_columns(top[:1], columns):
            top = list(_named(header, top[1:], columns))
        return _tabulate(enumerate(top, 1), "record", columns, objects)
    return _tabulate(chain(first, values), "line", columns, objects)


def read_frame(frame: pd.DataFrame, columns: Sequence[str], objects: Sequence[str]) -> pd.DataFrame:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    header = [".".join(filter(None, map(cell_text, name if isinstance(name, tuple) else [name]))) for name in frame]
    # A float32 0.1 must stay 0.1, which iterating over the column would widen to 0.10000000149.
    rows = zip(*(column.array if column.dtype.kind == "f" else column for _, column in frame.items()), strict=True)
    return _tabulate(enumerate(_named(header, rows, columns), 1), "row", columns, objects)


def decoded(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """With lists and dicts in place of their JSON text, which is the only way that a grid of cells can hold them."""

    def decode(cell: str) -> Any:
        with suppress(ValueError):
            if cell.startswith(("[", "{")):
                return json.loads(cell)
        return cell

    for column in set(columns):
        table[column] = pd.Series([decode(cell) for cell in table[column]], index=table.index, dtype=object)
    return table


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its first line: one in JSON, one a line in JSON Lines, several lines each from jq."""
    decoder = json.JSONDecoder(object_pairs_hook=_distinct_keys)
    line, start, end = 1, 0, 0
    while following := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            raise BadInput(
                f"The JSON that starts on line {line} is broken ({error}). Correct it or export it again; "
                "the usual causes are a cut-off record, a comment, single quotes or a trailing comma."
            ) from error
        yield line, value


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"the key {quoted(Counter(key for key, _ in pairs).most_common(1)[0][0])} repeats")
    return record


def _named(header: Sequence[str], rows: Iterable[Any], columns: Sequence[str]) -> Iterator[dict[str, Any]]:
    locate(header, [column for column in columns if fold(column) in map(fold, header)])  # refuses a name used twice
    names = column_names(header)
    return (dict(zip(names, row, strict=True)) for row in rows)


def _choose_list(wrapper: dict[str, Any], columns: Sequence[str], chosen: str | None) -> list[Any]:
    """The one list of records that has the columns; of several, the one that is outermost or that the user chose."""
    lists = dict(_record_lists(wrapper, "", columns))
    if not lists:
        raise BadInput('The JSON has no list of records. Save one list of objects (in pandas: orient="records").')
    if named := [path for path in lists if chosen and fold(path) == fold(chosen)]:
        return lists[named[0]]
    fitting = [path for path, records in lists.items() if _has_columns(records, columns)] or list(lists)
    # Records with names come before rows of bare values.
    rank = {path: (not any(isinstance(record, dict) for record in lists[path]), path.count(".")) for path in fitting}
    first = min(rank.values())
    if len(best := [path for path in fitting if rank[path] == first]) > 1:
        raise BadInput(f"The JSON has several lists of records ({listing(best)}). Name one with sheet=.")
    return lists[best[0]]


def _record_lists(parent: dict[str, Any], prefix: str, columns: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
    items = list(parent.values())
    if columns and len(items) > 1 and all(isinstance(item, dict) for item in items) and _has_columns(items, columns):
        yield prefix[:-1], items  # keyed by id
        return
    for key, value in parent.items():
        if isinstance(value, dict):
            yield from _record_lists(value, f"{prefix}{key}.", columns)
        elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
            header = _header(parent, value)
            yield prefix + key, list(_named(header, value, columns)) if header else value


def _header(parent: dict[str, Any], rows: list[Any]) -> list[str]:
    """The names that stand beside rows of bare values, one for each value: as texts, or as objects with a name."""
    widths = {len(row) if isinstance(row, list) else 0 for row in rows}
    for key, value in parent.items():
        if re.search("col|head|field|name|schema", key.lower()) and isinstance(value, list) and {len(value)} == widths:
            names = [item.get("name") if isinstance(item, dict) else item for item in value]
            if all(isinstance(name, str | int) for name in names):
                return list(map(str, names))
    return []


def _has_columns(records: list[Any], columns: Sequence[str]) -> bool:
    nested = [record for record in records if isinstance(record, NESTED)]
    return all(any(chain.from_iterable(map(_finder([column], fold), nested))) for column in columns)


def _tabulate(records: Records, unit: str, columns: Sequence[str], objects: Sequence[str]) -> pd.DataFrame:
    key: Callable[[str], str] = fold
    if not columns:
        records, key = list(records), str
        columns = _usual_paths([record for _, record in records])
    find, as_objects = _finder(columns, key), set(map(key, objects))
    cells: dict[str, list[Any]] = {key(column): [] for column in columns}
    numbers, sample, missing = list[int](), list[Any](), set(cells)
    for number, record in records:
        if not isinstance(record, dict | list | None):
            raise BadInput(
                f"At {unit} {number}, {quoted(cell_text(record))} is not an object. "
                'Write each record as {"name": value, ...}.'
            )
        row: dict[str, Any] = {}
        for path, value in find(record or {}):
            stays = path in as_objects and isinstance(value, NESTED)
            cell = cell_text(value) if not stays else value.tolist() if isinstance(value, np.ndarray) else value
            if row.get(path, "") not in ("", cell):
                raise BadInput(f"At {unit} {number}, two fields have the path {quoted(path)}. Rename one.")
            row[path] = cell
        missing.difference_update(row)
        if any(cell != "" for cell in row.values()) or any(cell_text(value) for _, value in _leaves(record)):
            numbers.append(number)
            sample += [record] * (len(sample) < SAMPLE)
            for path, column in cells.items():
                column.append(row.get(path, ""))
    if numbers and (absent := [column for column in columns if key(column) in missing]):
        raise no_column(absent[0], _usual_paths(sample))
    return build_table({column: cells[key(column)] for column in columns}, numbers, unit)


def _usual_paths(records: list[Any]) -> list[str]:
    """The fields that records share. Where ids are keys each record has paths of its own, and those are no columns."""
    sample = Random(0).sample(range(len(records)), min(len(records), SAMPLE))
    counts = Counter(path for i in sorted(sample) for path, _ in _leaves(records[i]) if path)
    most = min(MOST_FIELDS, MAX_CELLS // max(len(records), 1))
    shared = (path for path, count in counts.most_common() if count > 1 or len(counts) <= most)
    kept = set(sorted(shared, key=lambda path: path.count("."))[:most])
    return [path for path in counts if path in kept]


def _leaves(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, NESTED):
        yield prefix[:-1], value
        return
    for name, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(item, f"{prefix}{str(name).strip()}.")


def _finder(columns: Sequence[str], key: Callable[[str], str]) -> Callable[[Any], Iterator[tuple[str, Any]]]:
    """A function that gives a record's values at these paths, and looks nowhere else. Paths are compared by `key`."""
    wanted = set(map(key, columns))
    parents = {path[: dot.start()] for path in wanted for dot in re.finditer(r"\.", path)}
    from_end = {int(step) for path in wanted for step in path.split(".") if re.fullmatch(r"-[1-9]\d*", step)}
    step = cache(lambda prefix, name: key(prefix + str(name).strip()))

    def find(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict):
            items: Iterable[tuple[Any, Any]] = value.items()
        else:
            items = [*enumerate(value), *((i, value[i]) for i in from_end if -i <= len(value))]
        for name, item in items:
            if (path := step(prefix, name)) in wanted:
                yield path, item
            if path in parents and isinstance(item, NESTED):
                yield from find(item, path + ".")

    return find
