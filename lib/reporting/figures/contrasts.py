"""True against flipped: across models, formats and the variants of a question, and stage by stage."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ...analysis.series import each_series, nearest_size
from ...analysis.trace import trace as traced
from ...common.designs import MARGIN
from ...plain import counted
from ...stats import points
from ..names import Names, across_formats, series_names, without_formats
from ..sentences import verdicts
from .canvas import ALARM, COLUMN, MUTED, PAGE, X_AXIS, Canvas, Drawing, Title, nothing
from .lettering import FINE, SMALL, depth, fitted, length, pt
from .marks import BLUE, FAINT, column_labels, distinct, estimates, list_rows, name_rows, row_height
from .numbers import INTERVALS, absent, as_published, joined, marked, measured, titles

_SCOPES = {"planned": "", "supplement": " added later", "pooled": ", pooled, exploratory"}
_BARS = f"Bars: {INTERVALS['calibrated']}."


def gaps(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    margin: float = MARGIN,
    published: pd.DataFrame | None = None,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """True minus flipped for every model, with its verdict: at one memory size, and in the loop's last block."""
    import seaborn as sns

    numbers = _gaps(table, k, margin, published)
    if numbers.empty:
        return nothing("both true and flipped labels", ax, width)
    canvas = Canvas(ax, width, 54)
    narrow = canvas.width < 42  # the words then go over each bar, not beside it
    named, results = _gap_labels(numbers, names)
    beside = [max(length(result.name), length(result.detail, FINE)) + 1.5 for result in results]
    rooms = [canvas.width - taken if narrow else min(0.44 * canvas.width, 24) for taken in beside]
    named = [title.fit(room) for title, room in zip(named, rooms, strict=True)]
    words = row_height(named)
    pitch = words + 1.6 if narrow else max(words, row_height(results))
    at = numbers.index + 2 / pitch * (numbers.experiment != numbers.experiment.shift()).cumsum()  # room for headings
    height = pitch * (at.max() + 1)
    (ax,) = canvas.grid(1, 1, height + X_AXIS + 1.2)
    scale = min(1, canvas.height(height) / height)
    words_at, bars_at, reach = (
        (at - 0.7 / pitch, at + (words / 2 - 0.2) / pitch, 0.7 / pitch) if narrow else (at, at, 0.5)
    )
    ours = (numbers.source != "published") & (numbers.scope == "planned")
    colours = pd.Series(MUTED, numbers.index).mask(ours, BLUE).mask(numbers.invalid, ALARM)
    bars = {"orient": "y", "native_scale": True, "errorbar": None, "legend": False, "saturation": 1, "alpha": 0.3}
    bars |= {"hue": colours, "palette": {colour: colour for colour in colours}, "dodge": False}
    sns.barplot(x=numbers.value.fillna(0), y=bars_at, width=1 / pitch, ax=ax, **bars)
    estimates(ax, numbers, bars_at, list(colours))
    ax.barh(bars_at, 2 * margin, 2 * reach, left=-margin, color=FAINT, lw=0, zorder=0)
    ax.vlines([0] * len(at), bars_at - reach, bars_at + reach, color=MUTED, lw=0.7)
    name_rows(ax, words_at, named, "left", narrow, scale)
    name_rows(ax, words_at, results, "right", narrow, scale)
    for _, rows in numbers.groupby("experiment"):
        y = at[rows.index].min() - 0.5 - 0.4 / pitch
        ax.text(0, y, _heading(rows), transform=ax.get_yaxis_transform(), size=pt(scale), weight="bold")
    ends = numbers[["value", "low", "high"]]
    low, high = min(-1.5 * margin, ends.min().min()), max(2 * margin, ends.max().max())
    ax.set(xlim=(low - 0.05 * (high - low), high + 0.05 * (high - low)), ylim=(at.max() + 0.5, -0.5), yticks=[])
    ax.set(xlabel=fitted("True minus flipped (percentage points)", canvas.width - 1), ylabel="")
    ax.spines.left.set_visible(False)
    note = f"Lines: {INTERVALS['calibrated']}. Grey band: an effect within ±{margin:g} points is negligible."
    if (numbers.source == "published").any():
        note += " Diamonds: figures as published, which have no interval of this kind."
    if "task" in numbers and (numbers.task == "own log").any():
        note += " For a log the gap is movement toward what is shown as rewarded, not accuracy."
    return canvas.finish(numbers, "True minus flipped, by model.", f"{note} {absent(table, numbers, names)}")


def _gaps(table: pd.DataFrame, k: int | None, margin: float, published: pd.DataFrame | None) -> pd.DataFrame:
    judged = verdicts(table, margin)
    sizes = {v.setup["series"]: v.place.k for v in judged if v.role == "headline" and v.place.k}
    ours = [
        {**v.setup, **v.place._asdict(), "scope": v.scope}
        | (v.gap._asdict() if v.gap else {"value": None, "low": None, "high": None, "seeds": 0})
        | {"verdict": v.verdict, "invalid": v.verdict == "invalid"}
        for v in judged
        if v.place.k in (None, sizes.get(v.setup["series"]) if k is None else k)
    ]
    parts = [pd.DataFrame(ours)]
    if published is not None:
        size = (nearest_size(table) or 8) if k is None else k
        theirs = published[(published.metric == "gap") & ((published.k == size) | published.k.isna())]
        parts.append(as_published(theirs).drop(columns=["metric", "condition"]).assign(verdict="", low=None, high=None))
    numbers = joined(*parts)
    if numbers.empty:
        return numbers
    return numbers.astype({"value": float}).sort_values("experiment", kind="stable", ignore_index=True)


def _gap_labels(numbers: pd.DataFrame, names: Names) -> tuple[list[Title], list[Title]]:
    """For each row: who it is, and what came out."""
    called, named, results = series_names(numbers, names), [], []
    row: Any
    for row in numbers.itertuples():
        size = f"k = {row.k}, " if numbers.k.nunique() > 1 and row.experiment == "fixed" else ""
        detail = f"{called[row.series].kind}; {size}{counted(row.seeds, 'seed')}{_SCOPES[row.scope]}"
        named.append(Title(called[row.series].model, detail, row.invalid))
        results.append(Title(points(row.value) if pd.notna(row.value) else "no gap", row.verdict.replace("_", " ")))
    return named, results


def _heading(rows: pd.DataFrame) -> str:
    if rows.experiment.iloc[0] == "loop":
        return "Own loop, last block"
    return f"Fixed memory, k = {rows.k.iloc[0]}" if rows.k.nunique() == 1 else "Fixed memory"


def formats(table: pd.DataFrame, k: int | None = None, *, width: float | None = None, names: Names = None) -> Drawing:
    """Models against memory formats at one size. Two panels: accuracy with true labels, and the gap."""
    k = nearest_size(table) if k is None else k
    numbers = measured(table, table.k.isin([k]), ["accuracy", "gap", "chance"])
    numbers = numbers[(numbers.metric != "accuracy") | (numbers.condition == "true")]
    if numbers.empty:
        return nothing(f"a fixed memory of size {k}", None, width)
    numbers, canvas = across_formats(numbers), Canvas(None, width, 54)
    titled = titles(without_formats(numbers[numbers.metric != "chance"]).assign(invalid=False), names)
    order, setups, colours = list(dict.fromkeys(numbers["format"])), list(titled), distinct(len(titled))
    labels = [fitted(name, 0.3 * canvas.width, most=2) for name in order]
    keys = [fitted(f"{title.name} ({title.detail})", canvas.width - 5, SMALL) for title in titled.values()]
    across, pitch = 2 if canvas.width >= 40 else 1, max(depth(*labels), 1.1 * len(setups)) + 0.9
    key_height = sum(depth(key, size=SMALL) + 0.4 for key in keys) + 0.6
    axes = canvas.grid(2, across, pitch * len(order) + X_AXIS + 1 + key_height * across / 2)
    x_labels = {"accuracy": "Accuracy, true labels (%)", "gap": "True minus flipped (points)"}
    for ax, (metric, x_label) in zip(axes, x_labels.items(), strict=True):
        rows = numbers[numbers.metric == metric]
        which = np.array([setups.index(setup) for setup in rows.setup], int)
        at = np.array([order.index(name) for name in rows["format"]]) + (which - (len(setups) - 1) / 2) * 1.1 / pitch
        inks = [ALARM if invalid else colours[i] for i, invalid in zip(which, rows.invalid, strict=True)]
        list_rows(ax, labels)
        estimates(ax, rows, at, inks)
        for y, ink, value, invalid in zip(at, inks, rows.value, rows.invalid, strict=True):
            words = "INVALID" if invalid else points(value)
            ax.text(1.02, y, words, transform=ax.get_yaxis_transform(), color=ink, va="center", size=pt(SMALL))
        for level in set(numbers.value[numbers.metric == "chance"]) if metric == "accuracy" else [0]:
            ax.axvline(level, color=MUTED, lw=0.8, ls=":" if level else "-", zorder=0)
        ax.set_xlabel(fitted(x_label, (0.7 * canvas.width) / across))
        ax.tick_params(labelleft=ax is axes[0] or across == 1)
    axes[0].set_xlim(left=0)
    dots = [Line2D([], [], marker="o", color=colour) for colour in colours]
    canvas.chart.legend(dots, keys, loc="outside upper left", frameon=False, fontsize=pt(SMALL), borderpad=0)
    note = f"k = {k}. {_BARS} Dotted: chance." if (numbers.metric == "chance").any() else f"k = {k}. {_BARS}"
    return canvas.finish(numbers.drop(columns="setup"), "Accuracy and gap, by memory format.", note)


def trace(table: pd.DataFrame, *, ax: Axes | None = None, width: float | None = None, names: Names = None) -> Drawing:
    """Where the feedback is lost: how often the flip changed each stage. A panel for each series."""
    import seaborn as sns

    numbers = traced(each_series(table))
    if numbers.empty:
        return nothing("both true and flipped labels", ax, width)
    numbers = marked(numbers, table, {None if pd.isna(k) else k for k in numbers.k})
    by_series = dict(list(numbers.groupby("series", sort=False)))
    titled = []
    for series, name in series_names(numbers, names).items():
        rows = by_series[series]
        where = "own loop" if rows.k.isna().all() else f"k = {rows.k.iloc[0]}"
        titled.append(
            Title(name.model, f"{name.kind}; {where}, {counted(rows.pairs.max(), 'pair')}", bool(rows.invalid.any()))
        )
    canvas = Canvas(ax, width, COLUMN if len(titled) == 1 else PAGE)
    axes, room = canvas.panels(titled, height=9, left=5.5, least=17)
    for ax, rows in zip(axes, by_series.values(), strict=True):
        stages = range(len(rows))
        look = {"color": BLUE, "saturation": 1, "width": 0.6, "errorbar": None}
        sns.barplot(x=rows.share.fillna(0).to_numpy(), y=list(stages), orient="y", native_scale=True, ax=ax, **look)
        list_rows(ax, list(rows.stage))
        for y, share in zip(stages, rows.share, strict=True):
            if pd.isna(share):
                ax.barh(y, 100, 0.6, fill=False, hatch="///", edgecolor=FAINT, lw=0)
                ax.text(50, y, "can't be seen", ha="center", va="center", color=MUTED, size=pt(SMALL))
            else:
                ax.text(1.02, y, f"{points(share)}%", transform=ax.get_yaxis_transform(), va="center", size=pt(SMALL))
        ax.set(xlim=(0, 100), xticks=[0, 50, 100], xlabel=fitted("Changed by the flip (%)", room), ylabel="")
    note = "A pair is one case under true and under flipped labels. The feedback is lost where the bars fall away."
    return canvas.finish(numbers, "How far the flip gets.", note)


def variants(
    numbers: pd.DataFrame,
    x_label: str,
    y_label: str,
    lines: Sequence[str] = (),
    *,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """One estimate for each `variant`, a panel for each model and format. `lines` names columns to mark too."""
    if numbers.empty:
        return nothing("this question", ax, width)
    # A variant is often a template or a task, and so a series, of its own.
    panel = numbers.model + " " + numbers.reindex(columns=["format"])["format"].fillna("").astype(str)
    titled, order = titles(numbers.assign(series=panel, template=""), names), list(dict.fromkeys(numbers.variant))
    canvas = Canvas(ax, width, COLUMN if len(titled) == 1 else PAGE)
    least = max(19, len(order) * (max(length(word) for name in order for word in str(name).split()) + 0.2))
    columns = min(len(titled), max((canvas.width - 5) // least, 1))
    labels, look, below = column_labels(order, ((canvas.width - 5) / columns - 1) / len(order))
    axes, room = canvas.panels(list(titled.values()), height=14 + below, left=5, least=least)
    ends = numbers[["value", "low", "high", *lines]].astype(float)
    low, high = min(ends.min().min(), 0), max(ends.max().max(), 10)
    for ax, series in zip(axes, titled, strict=True):
        rows = numbers[panel == series]
        at = [order.index(variant) for variant in rows.variant]
        ax.axhline(0, color=MUTED, lw=0.7)
        for column in lines:
            ax.plot(at, rows[column], "_", color=MUTED, ms=pt(2), mew=1)
        estimates(ax, rows, at, [BLUE] * len(rows), upright=True)
        ax.set(xlim=(-0.5, len(order) - 0.5), ylim=(low - 0.06 * (high - low), high + 0.06 * (high - low)))
        ax.set_xticks(range(len(order)), labels, **look)
        ax.set_xlabel(fitted(x_label, room))
        if ax.yaxis.get_tick_params()["labelleft"]:
            ax.set_ylabel(fitted(y_label, 17))
    note = f"{_BARS} Grey dashes: {' and '.join(lines)}." if lines else _BARS
    return canvas.finish(numbers, f"{y_label}, by {x_label.lower()}.", note)
