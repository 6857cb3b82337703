"""This module names runs, memory sizes and parts of the loop for tables and figures.

A run's name always says whether it is real, simulated or published, so that one kind can't pass for another.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

import pandas as pd

from ..analysis.series import READOUT_SETTINGS, model_settings
from ..conversions import digest
from ..prompts import DEFAULT_FORMAT
from ..schema.rows import SeriesInfo
from ..task import About
from . import memory_words
from .terms import CONDITIONS

SOURCES = {
    "real": "real run",
    "simulated": "simulated",
    "imported": "published replies, different prompt",
    "published": "published figure, different prompt",
}
_TRIALS_PER_PUBLISHED_BLOCK = 6

# The user's own names for models. A key is a model's spec, its short name or the id of a series.
Names = Mapping[str, str] | None


class Name(NamedTuple):
    """A run's name is printed as in "Qwen3-4B, lesson format (real run)"."""

    base: str  # the model's own name
    kind: str  # where the results came from, and any settings that tell this run from the others
    variant: tuple[str, ...] = ()  # such as "lesson format" or "with a vote"

    @property
    def model(self) -> str:
        """Return the part of the name that comes before the brackets."""
        return ", ".join([self.base, *self.variant])

    @property
    def in_a_sentence(self) -> str:
        """Return the name in a form that can be a sentence's subject: "Qwen3-4B (real run, lesson format)"."""
        return f"{self.base} ({', '.join([self.kind, *self.variant])})"

    def __str__(self) -> str:
        return f"{self.model} ({self.kind})"


def short_model_name(model: str) -> str:
    """Shorten a model's spec, so that "hf:Qwen/Qwen3-4B" becomes "Qwen3-4B"."""
    provider, _, name = model.partition(":")
    if provider == "ref" or not name:
        return model
    if provider == "agent":  # the user chose this name, and a slash in it is not a path
        return name
    return PurePath(name).name or model


def source_in_words(model: str, source: str) -> str:
    """Say where a model's results came from, such as "real run", "simulated" or "Python function"."""
    if source == "real" and model.startswith("agent:"):
        return "Python function"
    return SOURCES[source]


def series_names(rows: pd.DataFrame, names: Names = None) -> dict[str, Name]:
    """Return a distinct name for each series in a table, by the series' id."""
    info = info_by_series(rows)
    base_names, settings = {}, {}
    for _, setup in rows.drop_duplicates("series").iterrows():
        model = _model_name(setup, names or {})
        base_names[setup.series] = Name(model, source_in_words(setup.model, setup.source))
        settings[setup.series] = _setting_phrases(setup, info.get(setup.series))

    distinct_names = {}
    for series, base_name in base_names.items():
        namesakes = [settings[other] for other in base_names if base_names[other] == base_name]
        votes = series in info and info[series].votes
        distinct_names[series] = _tell_apart(base_name, series, settings[series], namesakes, votes)
    return distinct_names


def run_labels(rows: pd.DataFrame, names: Names = None) -> dict[str, str]:
    """Return each series' name as one string, by the series' id."""
    return {series: str(name) for series, name in series_names(rows, names).items()}


def info_by_series(rows: pd.DataFrame) -> dict[str, SeriesInfo]:
    """Return each series' `SeriesInfo`, by the series' id. A table of published figures has none."""
    last_rows = rows.drop_duplicates("series", keep="last")
    return dict(zip(last_rows.series, last_rows.get("info", ()), strict=False))


def task_by_series(rows: pd.DataFrame) -> dict[str, About]:
    """Return the description of each series' task, by the series' id."""
    return {series: info.about for series, info in info_by_series(rows).items()}


def sampling_unit_name(about: About | None, k: int | None) -> str:
    """Return "seed" or "case": the unit that an interval at this memory size is computed over."""
    if about is None:
        return "seed"
    cases_share_a_history = bool(about.shared_sizes) and pd.notna(k) and k in (0, *about.shared_sizes)
    return "case" if cases_share_a_history or about.retries else "seed"


def add_place_columns(rows: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Add columns that say where in the results `table` each of these rows was measured.

    `test` is a phrase such as "memory of 8" or "loop, trials 19 to 24". `unit` is "seed" or "case". `first_trial` and
    `last_trial` count from 1.
    """
    trial_ranges = table.groupby(["series", "block"]).trial.agg(first_trial="min", last_trial="max").astype("Int64") + 1
    published_ranges = {
        "first_trial": _TRIALS_PER_PUBLISHED_BLOCK * (rows.block - 1) + 1,
        "last_trial": _TRIALS_PER_PUBLISHED_BLOCK * rows.block,
    }
    rows = rows.join(trial_ranges, on=["series", "block"]).fillna(published_ranges)
    tasks = task_by_series(table)
    units = [sampling_unit_name(tasks.get(series), k) for series, k in zip(rows.series, rows.k, strict=True)]
    tests = pd.Series(map(_test_name, rows.k, rows.first_trial, rows.last_trial), rows.index, str)
    return rows.assign(test=tests, unit=units)


def sort_conditions(conditions: Iterable[str]) -> list[str]:
    """Sort conditions into the order of tables and figures, each once. "No memory" comes last."""
    *built_in, no_memory = CONDITIONS
    present = set(conditions)
    # Sorting by length first puts noise_5 before noise_25.
    others = sorted(present - set(CONDITIONS), key=lambda name: (len(name), name))
    return [name for name in [*built_in, *others, no_memory] if name in present]


def join_with_and(words: Iterable[object]) -> str:
    """Join words as in "a, b and c", leaving out repeats."""
    distinct = list(dict.fromkeys(map(str, words)))
    if len(distinct) <= 1:
        return "".join(distinct)
    return f"{', '.join(distinct[:-1])} and {distinct[-1]}"


def formats_by_series(table: pd.DataFrame) -> pd.DataFrame:
    """Return the `model` and the `format` of each series, for comparing prompt formats.

    Series that differ only in their format get the same `model`. The result is empty unless some model was run in
    several formats.
    """
    setups = table.drop_duplicates("series").set_index("series", drop=False)
    if not (setups.groupby(["model", "source"]).template.nunique() > 1).any():
        return pd.DataFrame(columns=["model", "format"])
    formats = setups.apply(lambda setup: format_of(setup) or f"template {setup.template[:10]}", axis=1)

    info = info_by_series(table)
    without_format = setups.assign(template="", format=None, settings=setups.settings.map(model_settings))
    setup_hashes = without_format.apply(
        lambda setup: digest([setup.model, setup.source, _setting_phrases(setup, info[setup.series])]), axis=1
    )
    # Two series can match in every setting and still differ, for example in their data. Numbering keeps them apart.
    repeat_numbers = setup_hashes.groupby([setup_hashes, formats]).cumcount()
    without_format["series"] = [digest(pair) for pair in zip(setup_hashes, repeat_numbers, strict=True)]
    model_names = run_labels(without_format.reset_index(drop=True))
    return pd.DataFrame({"model": without_format.series.map(model_names), "format": formats})


def format_of(setup: pd.Series) -> str | None:
    """Return the name of the prompt format in a row of results, if it has one."""
    name = setup.get("format")
    return name if isinstance(name, str) else None


def _model_name(setup: pd.Series, names: Mapping[str, str]) -> str:
    """Return the user's name for this row's model, or else its short name."""
    for key in (setup.series, setup.model, short_model_name(setup.model)):
        if names.get(key):
            return names[key]
    return short_model_name(setup.model)


def _tell_apart(
    name: Name, series: str, settings: dict[str, str], namesakes: Sequence[dict[str, str]], votes: bool
) -> Name:
    """Add to a name the settings that tell its series from others of that name.

    `namesakes` holds the settings of every series with this name, including this one.
    """
    differing = {
        setting: phrase
        for setting, phrase in settings.items()
        if any(other.get(setting) != phrase for other in namesakes)
    }
    variant = []
    if "format" in settings:
        # A real model's result holds only for its format, so even the default format is named.
        is_real_model = name.kind == SOURCES["real"]
        if is_real_model or "format" in differing or settings["format"] != f"{DEFAULT_FORMAT} format":
            variant.append(settings["format"])
    differing.pop("format", None)
    if votes:
        variant.append("with a vote")
        differing.pop("use", None)

    formats_are_distinct = len({other.get("format") for other in namesakes}) == len(namesakes)
    if formats_are_distinct:
        for setting in ("template", *READOUT_SETTINGS):  # these follow from the format
            differing.pop(setting, None)
    details = [name.kind, *differing.values()]
    if settings and namesakes.count(settings) > 1:  # only the id is left to tell them apart
        details.append(series[:6])
    return Name(name.base, ", ".join(details), tuple(variant))


def _setting_phrases(setup: pd.Series, info: SeriesInfo | None) -> dict[str, str]:
    """Return a short phrase for each setting that could tell this series from another of the same model."""
    if setup.source == "published":
        return {}
    phrases = {"design": f"{setup['design']} design", "readout": f"{setup['readout']} readout", "task": setup["task"]}
    model_settings = {"template": setup.template} | json.loads(setup.get("settings", "{}"))
    for setting, value in model_settings.items():
        phrases[setting] = f"{setting} {str(value)[:12]}"
    if info:
        phrases |= memory_words.setting_phrases(info)
    if format_name := format_of(setup):
        phrases["format"] = f"{format_name} format"
    return phrases


def _test_name(k: int | None, first_trial: int, last_trial: int) -> str:
    if pd.notna(k):
        return f"memory of {k:,}" if k else "no memory"
    if first_trial == last_trial:
        return f"loop, trial {first_trial:,}"
    return f"loop, trials {first_trial:,} to {last_trial:,}"
