"""What a series is called, so that no figure or table can pass one kind of result off as another."""

import json
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import NamedTuple

import pandas as pd

from ..analysis.series import READOUT_SETTINGS, of_the_model
from ..conditions import CONDITIONS
from ..plain import digest
from ..prompts import Template

SOURCES = {
    "real": "real run",
    "simulated": "simulated",
    "imported": "published replies, other wording",
    "published": "published figure, other wording",
}
DEFAULT_FORMAT = "numbers"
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
    facts = {series: _facts(setup) for series, (_, setup) in zip(who, setups.iterrows(), strict=True)}
    named = {}
    for series, (model, source) in who.items():
        twins = [facts[other] for other in who if who[other] == (model, source)]
        own = facts[series]
        differing = {fact: words for fact, words in own.items() if any(twin.get(fact) != words for twin in twins)}
        if "format" in differing or own.get("format") not in (None, f"{DEFAULT_FORMAT} format"):
            model += f", {own['format']}"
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


def in_order(conditions: Iterable[str]) -> list[str]:
    known = [*CONDITIONS, "zeroed", "irrelevant"]
    return sorted(set(conditions), key=lambda c: (known.index(c) if c in known else len(known), len(c), c))


def listed(words: Iterable[str]) -> str:
    """a, b and c; each once."""
    *first, last = list(dict.fromkeys(words)) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def several_formats(table: pd.DataFrame) -> bool:
    """Whether some model was run in more than one."""
    return bool((table.groupby(["model", "source"]).template.nunique() > 1).any())


def across_formats(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds `setup`, which series share if they differ in format alone, and gives every format a name."""
    setups = rows.drop_duplicates("series").set_index("series")
    formats = setups.apply(lambda setup: _format(setup) or f"template {setup.template[:10]}", axis=1)
    others = setups[["model", "source", "design", "readout", "task"]].astype(str).agg(" ".join, axis=1)
    others += setups.settings.map(of_the_model)
    twin = others.groupby([others, formats]).cumcount()  # the same in all that we can see, as on other data
    setup = pd.Series([digest(pair) for pair in zip(others, twin, strict=True)], setups.index)
    return rows.assign(setup=rows.series.map(setup), format=rows.series.map(formats))


def without_formats(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of `across_formats`, with each setup as one series."""
    return rows.assign(series=rows.setup, template="", format=None, settings=rows.settings.map(of_the_model))


def _facts(setup: pd.Series) -> dict[str, str]:
    """What might tell a series from another of the same model, in words."""
    if setup.source == "published":
        return {}
    facts = {fact: str(setup[fact]) for fact in ("design", "readout", "task")}
    others = {"template": setup.template} | json.loads(setup.get("settings", "{}"))
    facts |= {fact: f"{fact} {str(value)[:12]}" for fact, value in others.items()}
    if name := _format(setup):
        facts["format"] = f"{name} format"
    return facts


def _format(setup: pd.Series) -> str | None:
    """The first release saved no format's name, but its default is known by its hash."""
    name = setup.get("format")
    return name if isinstance(name, str) else DEFAULT_FORMAT if setup.template == Template().hash else None
