"""The gap across models, and across the variants of an open question."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..analysis.samples import PAIR, nearest_size
from ..analysis.verdicts import MARGIN, verdicts
from ..plain import counted
from ..stats import points
from .names import names
from .style import COLOURS, FAINT, INK, INTERVALS, MUTED, PAGE, Chart, fitted, nothing, panels, styled

_SCOPES = {"planned": "", "supplement": "; added later", "pooled": "; pooled, exploratory"}


@styled
def gaps(
    table: pd.DataFrame, k: int | None = None, *, margin: float = MARGIN, published: pd.DataFrame | None = None
) -> Chart:
    """True minus flipped for every model, with its verdict: at one memory size, and in the loop's last block."""
    found: list[dict[Any, Any]] = [
        v.setup | v.place._asdict() | v.gap._asdict() | {"scope": v.scope, "role": v.role, "verdict": v.verdict}
        for v in verdicts(table[table.condition.isin(PAIR)], margin)
        if v.gap
    ]
    headlines = {(row["series"], row["k"]) for row in found if row["role"] == "headline"}
    found = [r for r in found if not r["k"] or (r["k"] == k if k is not None else (r["series"], r["k"]) in headlines)]
    if published is not None:
        size = (nearest_size(table) or 8) if k is None else k
        chosen = published[(published.metric == "gap") & ((published.k == size) | published.k.isna())]
        extra = {"source": "published", "settings": "{}", "scope": "planned", "verdict": ""}
        found += [row | extra | {"series": f"{row['model']} {row['seed_range']}"} for row in chosen.to_dict("records")]
    if not found:
        return nothing("both true and flipped labels")
    columns = [
        "series",
        "model",
        "source",
        "design",
        "readout",
        "template",
        "task",
        "settings",
        "experiment",
        "k",
        "block",
    ]
    numbers = pd.DataFrame(found, columns=[*columns, "scope", "value", "low", "high", "seeds", "verdict"])
    numbers = numbers.astype({"k": "Int64", "block": "Int64", "low": float, "high": float})
    parts, named = dict(list(numbers.groupby("experiment"))), names(numbers)
    note = f"Bars: {INTERVALS['calibrated']}. Grey band: an effect within ±{margin:g} points is negligible."
    if (numbers.source == "published").any():
        note += " Diamonds: figures as published, which have no interval of this kind."
    if (numbers.task == "own log").any():
        note += " For a log the gap is movement toward what is shown as rewarded, not accuracy."
    chart = Chart(PAGE, 0.3 * len(numbers) + 0.55 * len(parts) + 0.15, numbers, "True minus flipped, by model.", note)
    low, high = (
        min(numbers[["value", "low"]].min().min(), -2 * margin),
        max(numbers[["value", "high"]].max().max(), 2 * margin),
    )
    top = 0.28
    for experiment, rows in parts.items():
        ax = chart.panel(2.55, top, 2.5, 0.3 * len(rows))
        top += 0.3 * len(rows) + 0.55
        ax.set(xlim=(low - 0.04 * (high - low), high + 0.04 * (high - low)), ylim=(len(rows) - 0.5, -0.5), yticks=[])
        ax.set_title("Fixed memory" if experiment == "fixed" else "Own loop, last block", weight="bold", pad=4)
        ax.spines.left.set_visible(False)
        ax.axvspan(-margin, margin, color=FAINT, lw=0)
        ax.axvline(0, color=MUTED, lw=0.6)
        beside: Any = {"transform": ax.get_yaxis_transform()}
        row: Any
        for y, row in enumerate(rows.itertuples()):
            model, kind = named[row.series]
            ours = row.source != "published"
            ink = COLOURS["true"] if ours and row.verdict != "invalid" and row.scope == "planned" else MUTED
            ax.plot([row.low, row.high], [y, y], color=ink, lw=1.6, solid_capstyle="butt")
            ax.plot(row.value, y, "o" if ours else "D", color=ink, mfc=ink if ours else "white")
            size_and_n = "" if pd.isna(row.k) else f"k = {row.k}, "
            size_and_n += counted(row.seeds, "seed") + _SCOPES[row.scope]
            ax.text(-0.03, y - 0.06, fitted(model, 38), ha="right", **beside)
            ax.text(-0.03, y + 0.04, fitted(kind, 50), ha="right", va="top", size=6.3, color=MUTED, **beside)
            ax.text(1.03, y - 0.06, f"{points(row.value)}  {row.verdict.replace('_', ' ')}", **beside)
            ax.text(1.03, y + 0.04, size_and_n, va="top", size=6.3, color=MUTED, **beside)
    ax.set_xlabel("True minus flipped (percentage points)")
    return chart


@styled
def variants(numbers: pd.DataFrame, x_label: str, y_label: str, lines: Sequence[str] = ()) -> Chart:
    """One estimate for each `variant`, a panel for each model. `lines` names columns to mark beside them."""
    if numbers.empty:
        return nothing("this question")
    first = numbers.drop_duplicates("model")
    heads = [
        (model, f"{kind}; {counted(numbers.seeds.max(), 'seed')}")
        for model, kind in names(first.assign(settings="{}")).values()
    ]
    note = f"Bars: {INTERVALS['calibrated']}." + f" Grey dashes: {' and '.join(lines)}." * bool(lines)
    order = list(dict.fromkeys(numbers.variant))
    chart, axes = panels(
        heads, numbers, f"{y_label}, by {x_label.lower()}.", note, height=1.6, left=0.55, top=0.4, bottom=0.6
    )
    ends = numbers[["value", "low", "high", *lines]].astype(float)
    low, high = min(ends.min().min(), 0), max(ends.max().max(), 10)
    for ax, model in zip(axes, first.model, strict=True):
        rows = numbers[numbers.model == model]
        x = [order.index(variant) for variant in rows.variant]
        ax.set(xlim=(-0.5, len(order) - 0.5), ylim=(low - 0.06 * (high - low), high + 0.06 * (high - low)))
        ax.set_xticks(
            range(len(order)),
            [fitted(str(variant), max((52 if len(first) < 3 else 40) // len(order), 4), 3) for variant in order],
            size=6.8,
        )
        ax.set_xlabel(x_label, labelpad=2)
        if ax.yaxis.get_tick_params()["labelleft"]:
            ax.set_ylabel(y_label)
        ax.axhline(0, color=MUTED, lw=0.6)
        for name in lines:
            ax.plot(x, rows[name], "_", color=MUTED, ms=16, mew=0.9)
        ax.vlines(x, rows.low.astype(float), rows.high.astype(float), color=COLOURS["true"], lw=1.6)
        ax.plot(x, rows.value, "o", color=COLOURS["true"], mec=INK, mew=0)
    return chart
