"""What a series is called, so that no figure or table can pass one kind of result off as another."""

import json
from pathlib import PurePath

import pandas as pd

from ..analysis.metrics import IDENTITY

SOURCES = {
    "real": "real run",
    "simulated": "simulated",
    "imported": "published replies, other wording",
    "published": "published figure, other wording",
}


def short(model: str) -> str:
    """hf:Qwen/Qwen3-4B is Qwen3-4B."""
    return model if model.startswith("ref:") else PurePath(model.split(":", 1)[-1]).name or model


def names(rows: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """For each series: its model, and its source with whatever else tells it from the others."""
    setups = rows.drop_duplicates("series")[list(IDENTITY)].to_dict("records")
    for setup in setups:
        setup["facts"] = {name: setup[name] for name in ("design", "readout", "task", "template")}
        setup["facts"] |= json.loads(setup["settings"])
    found = {}
    for setup in setups:
        twins = [s for s in setups if (short(s["model"]), s["source"]) == (short(setup["model"]), setup["source"])]
        differing = [
            str(value) if name in ("design", "readout", "task") else f"{name} {str(value)[:12]}"
            for name, value in setup["facts"].items()
            if setup["source"] != "published" and any(twin["facts"].get(name) != value for twin in twins)
        ]
        if setup["source"] != "published" and sum(twin["facts"] == setup["facts"] for twin in twins) > 1:
            differing.append(setup["series"][:6])
        found[setup["series"]] = short(setup["model"]), ", ".join([SOURCES[setup["source"]], *differing])
    return found


def labels(rows: pd.DataFrame) -> dict[str, str]:
    return {series: f"{model} ({kind})" for series, (model, kind) in names(rows).items()}
