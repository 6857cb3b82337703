"""What a series is called, so that no figure or table can pass one kind of result off as another."""

import json
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

import pandas as pd

from ..analysis.series import READOUT_SETTINGS, of_the_model
from ..plain import digest
from ..prompts import DEFAULT
from ..schema.rows import Info
from ..task import About
from . import memories
from .terms import CONDITIONS

SOURCES = {
    "real": "real run",
    "simulated": "simulated",
    "imported": "published replies, other wording",
    "published": "published figure, other wording",
}
_PUBLISHED_BLOCK = 6  # trials
Names = Mapping[str, str] | None  # what to call a model, by its spec, its short name or its series


class Name(NamedTuple):
    model: str  # with its format, where that is worth saying
    kind: str  # its source, and whatever else tells it from the others

    def __str__(self) -> str:
        return f"{self.model} ({self.kind})"


def short(model: str) -> str:
    """hf:Qwen/Qwen3-4B is Qwen3-4B. An agent's name is its owner's own words, and stays whole."""
    kind, _, name = model.partition(":")
    if kind == "ref" or not name:
        return model
    return name if kind == "agent" else PurePath(name).name or model


def series_names(rows: pd.DataFrame, names: Names = None) -> dict[str, Name]:
    setups = rows.drop_duplicates("series").set_index("series")
    given = names or {}
    who = {
        str(series): (given.get(str(series)) or given.get(model) or given.get(short(model), short(model)), source)
        for series, model, source in setups[["model", "source"]].itertuples()
    }
    info = infos(rows)
    facts = {str(series): _facts(setup, info.get(str(series))) for series, setup in setups.iterrows()}
    named = {}
    for series, (model, source) in who.items():
        twins = [facts[other] for other in who if who[other] == (model, source)]
        own = facts[series]
        differing = {fact: words for fact, words in own.items() if any(twin.get(fact) != words for twin in twins)}
        # A real model's result holds for its format only, so even the default is named.
        if "format" in own and (source == "real" or "format" in differing or own["format"] != f"{DEFAULT} format"):
            model += f", {own['format']}"
        if series in info and info[series].votes:
            model += ", with a vote"
            differing.pop("use", None)
        if len({twin.get("format") for twin in twins}) == len(twins):
            for fact in ("template", *READOUT_SETTINGS):  # the format's name tells them apart
                differing.pop(fact, None)
        kind = [SOURCES[source], *(words for fact, words in differing.items() if fact != "format")]
        if own and twins.count(own) > 1:
            kind.append(series[:6])
        named[series] = Name(model, ", ".join(kind))
    return named


def labels(rows: pd.DataFrame, names: Names = None) -> dict[str, str]:
    return {series: str(name) for series, name in series_names(rows, names).items()}


def infos(rows: pd.DataFrame) -> dict[str, Info]:
    """By series. Published figures have none."""
    last = rows.drop_duplicates("series", keep="last")
    return dict(zip(last.series, last.get("info", ()), strict=False))


def abouts(rows: pd.DataFrame) -> dict[str, About]:
    return {series: info.about for series, info in infos(rows).items()}


def unit(about: About | None, k: Any) -> str:
    """What an interval at this size is taken over."""
    shared = about and about.shared_sizes and pd.notna(k) and k in (0, *about.shared_sizes)
    return "case" if shared or (about and about.retries) else "seed"


def placed(rows: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Adds `test`, the size or the block in words; `unit`; and a block's first and last trial, counting from 1."""
    ends = table.groupby(["series", "block"]).trial.agg(first_trial="min", last_trial="max").astype("Int64") + 1
    published = {"first_trial": _PUBLISHED_BLOCK * (rows.block - 1) + 1, "last_trial": _PUBLISHED_BLOCK * rows.block}
    rows, about = rows.join(ends, on=["series", "block"]).fillna(published), abouts(table)
    units = [unit(about.get(series), k) for series, k in zip(rows.series, rows.k, strict=True)]
    tests = pd.Series(map(_test, rows.k, rows.first_trial, rows.last_trial), rows.index, str)
    return rows.assign(test=tests, unit=units)


def _test(k: Any, first: Any, last: Any) -> str:
    if pd.notna(k):
        return f"memory of {k:,}" if k else "no memory"
    return f"loop, trial {first:,}" if first == last else f"loop, trials {first:,}–{last:,}"


def in_order(conditions: Iterable[str]) -> list[str]:
    known = list(CONDITIONS)
    return sorted(set(conditions), key=lambda c: (known.index(c) if c in known else len(known) - 1.5, len(c), c))


def listed(words: Iterable[object]) -> str:
    """a, b and c; each once."""
    *first, last = list(dict.fromkeys(map(str, words))) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def by_format(table: pd.DataFrame) -> pd.DataFrame:
    """By series: its `format`, and the `model` that it shares with those that differ from it in format alone.

    It is empty unless some model was run in several.
    """
    setups, info = table.drop_duplicates("series").set_index("series", drop=False), infos(table)
    if not (setups.groupby(["model", "source"]).template.nunique() > 1).any():
        return pd.DataFrame(columns=["model", "format"])
    formats = setups.apply(lambda setup: format_of(setup) or f"template {setup.template[:10]}", axis=1)
    bare = setups.assign(template="", format=None, settings=setups.settings.map(of_the_model))
    others = bare.apply(lambda setup: digest([setup.model, setup.source, _facts(setup, info[setup.series])]), axis=1)
    twin = others.groupby([others, formats]).cumcount()  # the same in all that we can see, as on other data
    bare["series"] = [digest(pair) for pair in zip(others, twin, strict=True)]
    named = labels(bare.reset_index(drop=True))
    return pd.DataFrame({"model": bare.series.map(named), "format": formats})


def _facts(setup: pd.Series, info: Info | None) -> dict[str, str]:
    """What might tell a series from another of the same model, in words."""
    if setup.source == "published":
        return {}
    facts = {fact: str(setup[fact]) for fact in ("design", "readout", "task")}
    others = {"template": setup.template} | json.loads(setup.get("settings", "{}"))
    facts |= {fact: f"{fact} {str(value)[:12]}" for fact, value in others.items()}
    facts |= memories.facts(info) if info else {}
    if name := format_of(setup):
        facts["format"] = f"{name} format"
    return facts


def format_of(setup: pd.Series) -> str | None:
    name = setup.get("format")
    return name if isinstance(name, str) else None
