"""JSON and DataFrames: records whose nested fields become columns, named by dotted path."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from random import Random
from typing import Any

import numpy as np
import pandas as pd

from ..errors import BadInput
from .cells import MAX_CELLS, NESTED, build_table, cell_text, check_cells, fold, listing, quoted

MOST_FIELDS = 1000  # besides those asked for
SAMPLE = 1000  # records, from which those other fields are learnt

_NOT_SPACE = re.compile(r"\S")


def read_json(
    text: str, columns: Sequence[str], objects: Sequence[str], chosen: str | None, *, one_per_line: bool
) -> pd.DataFrame:
    records, unit = list(_json_values(text)), "line"
    if len(records) == 1:
        [(_, top)] = records
        if isinstance(top, dict) and not one_per_line:
            top = _choose_list(top, columns, chosen)
        if isinstance(top, list):
            records, unit = list(enumerate(top, 1)), "record"
    for number, record in records:
        if not isinstance(record, dict | list | None):
            raise BadInput(
                f"At {unit} {number}, {quoted(cell_text(record))} is not an object. "
                'Write each record as {"name": value, ...}.'
            )
    numbers = pd.Index([number for number, record in records if record], name=unit)
    return _tabulate([record for _, record in records if record], numbers, columns, objects)


def read_frame(frame: pd.DataFrame, columns: Sequence[str], objects: Sequence[str]) -> pd.DataFrame:
    check_cells(*frame.shape)
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    header = [".".join(filter(None, map(cell_text, name if isinstance(name, tuple) else [name]))) for name in frame]
    # A float32 0.1 must stay 0.1, which tolist() would widen to 0.10000000149.
    values = [list(column.array) if column.dtype.kind == "f" else column.tolist() for _, column in frame.items()]
    rows, numbers = zip(*values, strict=True), pd.RangeIndex(1, len(frame) + 1, name="row")
    if len(set(header)) < len(header):  # Records can't hold one name twice.
        cells = pd.DataFrame([list(map(cell_text, row)) for row in rows], index=numbers, dtype=object)
        return decoded(build_table(header, cells, columns), objects)
    return _tabulate([dict(zip(header, row, strict=True)) for row in rows], numbers, columns, objects)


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


def _choose_list(wrapper: dict[str, Any], columns: Sequence[str], chosen: str | None) -> list[Any]:
    """The one list of records that has the columns; of several, the one that is outermost or that the user chose."""
    lists = dict(_record_lists(wrapper, (), columns))
    if not lists:
        raise BadInput('The JSON has no list of records. Save one list of objects (in pandas: orient="records").')
    fitting = [keys for keys, records in lists.items() if _has_columns(records, columns)] or list(lists)
    if named := [keys for keys in lists if chosen and fold(".".join(keys)) == fold(chosen)]:
        return lists[named[0]]
    # Records with names come before rows of bare values.
    rank = {keys: (not any(isinstance(record, dict) for record in lists[keys]), len(keys)) for keys in fitting}
    first = min(rank.values())
    best = [keys for keys in fitting if rank[keys] == first]
    if len(best) > 1:
        names = listing([".".join(keys) for keys in best])
        raise BadInput(f"The JSON has several lists of records ({names}). Name one with sheet=.")
    return lists[best[0]]


def _record_lists(
    value: Any, keys: tuple[str, ...], columns: Sequence[str]
) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        yield keys, value
    elif isinstance(value, dict):
        items = list(value.values())
        keyed_by_id = len(items) > 1 and all(isinstance(item, dict) for item in items)
        if keyed_by_id and columns and _has_columns(items, columns):
            yield keys, items
        else:
            for key, item in value.items():
                yield from _record_lists(item, (*keys, key), columns)


def _has_columns(records: list[Any], columns: Sequence[str]) -> bool:
    missing, walker = set(map(fold, columns)), _Walker(columns, others=())
    for record in records:
        if isinstance(record, NESTED):
            missing.difference_update(fold(path) for path, _ in walker.fields(record))
        if not missing:
            break
    return not missing


def _tabulate(records: list[Any], numbers: pd.Index, columns: Sequence[str], objects: Sequence[str]) -> pd.DataFrame:
    usual = _usual_paths(records, columns)
    walker, as_objects = _Walker(columns, usual), set(map(fold, objects))
    stays = cache(lambda path: fold(path) in as_objects)
    cells: dict[str, list[Any]] = {path: [""] * len(records) for path in usual}
    for i, record in enumerate(records):
        for path, value in walker.fields(record):
            if path not in cells:
                cells[path] = [""] * len(records)
            if objects and isinstance(value, NESTED) and stays(path):
                cell = value.tolist() if isinstance(value, np.ndarray) else value
            else:
                cell = cell_text(value)
            if cells[path][i] not in ("", cell):
                raise BadInput(f"At {numbers.name} {numbers[i]}, two fields have the path {quoted(path)}. Rename one.")
            cells[path][i] = cell
    table = pd.DataFrame({i: pd.Series(column, numbers, object) for i, column in enumerate(cells.values())})
    return build_table(list(cells), table, columns)


def _usual_paths(records: list[Any], columns: Sequence[str]) -> list[str]:
    """The fields that records share. Where ids are keys each record has paths of its own, and those are no columns."""
    sample = sorted(Random(0).sample(range(len(records)), min(len(records), SAMPLE)))
    walker = _Walker(columns, others=None)
    counts = Counter(path for i in sample for path, _ in walker.fields(records[i]))
    most = min(MOST_FIELDS, MAX_CELLS // max(len(records), 1))
    if len(counts) <= most:
        return list(counts)
    shared = (path for path, count in counts.most_common() if count > 1)
    kept = set(islice(sorted(shared, key=lambda path: path.count(".")), most))
    return [path for path in counts if path in kept]


class _Walker:
    """Gives the values at the paths asked for, and the plain values at `others` (None: at every path)."""

    def __init__(self, columns: Sequence[str], others: Iterable[str] | None) -> None:
        self._asked = set(map(fold, columns))
        self._others = None if others is None else set(others)
        paths = self._asked | set(map(fold, self._others or ()))
        self._parents = {path[: dot.start()] for path in paths for dot in re.finditer(r"\.", path)}
        steps = {step for path in self._asked for step in path.split(".")}
        self._from_end = sorted(int(step) for step in steps if re.fullmatch(r"-[1-9]\d*", step))
        self._step = cache(self._plan_step)

    def fields(self, value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict):
            items: Iterable[tuple[Any, Any]] = value.items()
        else:
            items = [*enumerate(value), *((i, value[i]) for i in self._from_end if -i <= len(value))]
        for key, item in items:
            path, asked, other, parent = self._step(prefix, key)
            nested = isinstance(item, NESTED)
            if asked or (other and not nested):
                yield path, item
            if nested and parent:
                yield from self.fields(item, path + ".")

    def _plan_step(self, prefix: str, key: Any) -> tuple[str, bool, bool, bool]:
        path = prefix + str(key).strip()
        folded = fold(path)
        if self._others is None:
            return path, folded in self._asked, True, True
        return path, folded in self._asked, path in self._others, folded in self._parents
