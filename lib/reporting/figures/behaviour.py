"""What a model does with its memory, and what it likes without one."""

from collections.abc import Callable, Sequence

import pandas as pd
from matplotlib.axes import Axes

from ... import ideal
from ...analysis.behaviour import name_preferences as preferences
from ...analysis.choice import choice_weights
from ...analysis.series import each_series, nearest_size
from ..names import Names
from .canvas import ALARM, COLUMN, MUTED, PAGE, X_AXIS, Canvas, Drawing, nothing
from .lettering import SMALL, depth, fitted, length, pt
from .marks import BLUE, COLOURS, FAINT, column_labels, estimates, leader, name_rows, row_height, spread
from .numbers import INTERVALS, absent, joined, marked, measured, titles

MOST_NAMES = 8
_HABITS = {
    "reuse": ("Reuse", "Answers shown for a like case (%)", ("true", "none")),
    "picks_zero": ("Avoidance", "Answers labelled 0 for a like case (%)", ("true", "failure_only")),
}
# How each reference agent answers, and where its name stands, in ems from its dot.
_LANDMARKS: dict[str, tuple[Callable[[ideal.Evidence, Sequence[str]], dict[str, float]], tuple[float, float], str]] = {
    "ref:reader": (ideal.reader, (0.4, 0.5), "left"),
    "ref:copier": (lambda seen, choices: ideal.evenly((answer for answer, _ in seen), choices), (0.4, 0.6), "right"),
    "ref:random": (lambda seen, choices: ideal.evenly((), choices), (-0.8, -1.4), "left"),
}


def reuse_and_avoidance(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    interval: str = "calibrated",
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """How often an answer repeats the memory, and how often one that the memory marks as wrong. Two panels."""
    k = nearest_size(table) if k is None else k
    wanted = [
        (habit + baseline, name)
        for habit, (*_, conditions) in _HABITS.items()
        for name in conditions
        for baseline in ("", "_uniform", "_own")
    ]
    numbers = measured(table, table.k.isin([0, k]), [metric for metric, _ in wanted], interval)
    numbers = numbers.loc[[pair in wanted for pair in zip(numbers.metric, numbers.condition, strict=True)]]
    if numbers.empty:
        return nothing(f"a fixed memory of size {k} with a list of answers", None, width)
    canvas, titled = Canvas(None, width, PAGE), titles(numbers[numbers.metric.isin(list(_HABITS))], names)
    across = 2 if canvas.width >= 48 else 1
    named = [title.fit(min(14, 0.36 * canvas.width)) for title in titled.values()]
    room = (canvas.width - min(14, 0.36 * canvas.width) - 1) / across - 1
    x_labels = [fitted(x_label, room - 3) for _, x_label, _ in _HABITS.values()]
    pitch = max(row_height(named), 3.6)
    axes = canvas.grid(2, across, pitch * len(named) + X_AXIS + depth(*x_labels) + 1)
    for ax, x_label, (habit, (title, _, conditions)) in zip(axes, x_labels, _HABITS.items(), strict=True):
        rows = numbers[numbers.metric.str.startswith(habit)]
        rows = rows.assign(at=[list(titled).index(series) for series in rows.series])
        rows["at"] += rows.condition.map({conditions[0]: -0.7 / pitch, conditions[1]: 0.7 / pitch}).astype(float)
        own = rows[rows.metric == habit]
        estimates(ax, own, own["at"], [COLOURS[name] for name in own.condition])
        for y, name in zip(own["at"], own.condition, strict=True):
            ax.axhline(y, color=FAINT, lw=0.6, zorder=0)
            ax.text(1.03, y, name, transform=ax.get_yaxis_transform(), color=COLOURS[name], va="center", size=pt(SMALL))
        for baseline, marker, size in (("uniform", "|", 0.9), ("own", "x", 0.5)):
            beside = rows[rows.metric == f"{habit}_{baseline}"]
            ax.plot(beside.value, beside["at"], marker, color="#222222", ms=pt(size), mew=0.9, zorder=5)
        if ax is axes[0] or across == 1:
            name_rows(ax, range(len(named)), named, "left")
        ax.set(xlim=(-4, 104), ylim=(len(named) - 0.5, -0.5), yticks=[], xlabel=x_label)
        ax.set_xticks([0, 25, 50, 75, 100] if room > 17 else [0, 50, 100])
        ax.set_title(title, loc="left", size=pt(1), weight="bold")
        ax.spines.left.set_visible(False)
    note = (
        f"k = {k}. Dots: the model, with {INTERVALS[interval]}. Upright stroke: a uniformly random answer. "
        f"Cross: the model's own answer to the same question with no memory. {absent(table, numbers, names)}"
    )
    return canvas.finish(joined(numbers), "Reuse of answers in memory, and picks of answers labelled 0.", note)


def copy_versus_read(
    table: pd.DataFrame, *, ax: Axes | None = None, width: float | None = None, names: Names = None
) -> Drawing:
    """Every model and the reference agents on one map: how much each copies, and how much it reads the reward."""
    import seaborn as sns

    models = choice_weights(table)
    if models.empty:
        return nothing("a fixed memory under both true and flipped labels, with a list of answers", ax, width)
    models = marked(models, table, set(table.k.dropna())).sort_values("read", ignore_index=True)
    landmarks = _landmarks(table[table.series == models.series.iloc[0]])
    landmarks = landmarks[~landmarks.model.isin(models.model)]
    numbers, canvas = joined(models, landmarks), Canvas(ax, width, 50)
    named = [title.fit(min(18, 0.36 * canvas.width)) for title in titles(models, names).values()]
    height = max(min(24, 0.65 * canvas.width), row_height(named) * (len(named) + 1))
    (ax,) = canvas.grid(1, 1, height + X_AXIS + 1)
    edges = pd.Series(BLUE, numbers.index).mask(numbers.source == "simulated", MUTED).mask(numbers.invalid, ALARM)
    faces = edges.mask(numbers.source == "simulated", "white")
    ax.hlines(numbers["read"], numbers.copy_low, numbers.copy_high, colors=list(edges), lw=1)
    ax.vlines(numbers["copy"], numbers.read_low, numbers.read_high, colors=list(edges), lw=1)
    look = {"facecolor": list(faces)[::-1], "edgecolor": list(edges)[::-1], "s": pt(0.6) ** 2, "linewidth": 1}
    sns.scatterplot(numbers[::-1], x="copy", y="read", ax=ax, zorder=3, **look)
    for limit, line, weight in ((ax.set_xlim, ax.axvline, "copy"), (ax.set_ylim, ax.axhline, "read")):
        ends = numbers[[weight, f"{weight}_low", f"{weight}_high"]].clip(-8, 8)
        limit(min(ends.min().min() - 0.5, -1), max(ends.max().max(), 1) + 0.7)
        line(0, color=FAINT, lw=0.8, zorder=0)
    for model, x, y in landmarks[["model", "copy", "read"]].to_numpy():
        _, (right, up), side = _LANDMARKS[model]
        ax.annotate(model, (x, y), (pt(right), pt(up)), "data", "offset points", ha=side, color=MUTED, size=pt(SMALL))
    dots = ax.transLimits.transform(models[["copy", "read"]].to_numpy())
    heights = spread(dots[:, 1] - 0.06, row_height(named) / height)  # a little low, to clear the line at 0
    for dot, y, colour in zip(dots, heights, edges[: len(models)], strict=True):
        leader(ax, tuple(dot), (1, y), colour)  # not grey, or it seems to come from a landmark that it passes
    low, high = ax.get_ylim()
    name_rows(ax, low + heights * (high - low), named, "right")
    ax.set_xlabel(fitted("Copies what it sees (log odds)", 0.72 * canvas.width))
    ax.set_ylabel(fitted("Reads the reward (log odds)", height))
    note = (
        "Weights of a fitted choice model on the true, flipped and none memories, with 95% jackknife intervals over "
        "seeds. A weight of 1 multiplies the odds of an answer by 2.7. Agents that never err are held near 5 by a "
        "small penalty. Hollow: simulated agents."
    )
    return canvas.finish(numbers, "Copying against reading.", note)


def _landmarks(rows: pd.DataFrame) -> pd.DataFrame:
    """The reference agents' weights, from what each would have answered on the memories of one series."""
    rows = rows[rows.condition.isin(["true", "flipped", "none"]) & (rows.status == "ok")]
    rows = rows[rows.k.isin([nearest_size(rows[rows.condition == "flipped"])])]
    choices = rows["info"].iloc[-1].about.choices
    evidence = [
        [(entry.output, entry.reward) for entry in memory if entry.group == group]
        for memory, group in zip(rows.memory, rows.group, strict=True)
    ]
    # As one seed, since a landmark needs no interval and the jackknife is slow.
    rows = rows.assign(source="simulated", seed=0, trial=range(len(rows)))
    answered = [
        rows.assign(series=name, model=name, probs=pd.Series([answer(seen, choices) for seen in evidence], rows.index))
        for name, (answer, *_) in _LANDMARKS.items()
    ]
    return choice_weights(pd.concat(answered))[["series", "model", "source", "copy", "read"]].assign(invalid=False)


def name_preferences(
    table: pd.DataFrame, *, ax: Axes | None = None, width: float | None = None, names: Names = None
) -> Drawing:
    """What each model answers with no memory. A panel for each series."""
    import seaborn as sns

    grids, cells, note = [], [], "Percent of each group's answers; no intervals."
    for series in each_series(table[table.k.isin([0]) & (table.status != "failed")]):
        if not series.about.choices:
            continue
        rows, (liking, earns) = series.table, preferences(series)
        groups, answers = rows.group.value_counts().index[:MOST_NAMES], liking.mean().nlargest(MOST_NAMES).index
        grid = liking.loc[liking.index.isin(groups), liking.columns.isin(answers)]
        grids.append((grid, earns, grid.shape != liking.shape))
        shared = series.identity | {"metric": "preference", "seeds": rows.seed.nunique(), "n": len(rows)}
        shared["earns"] = earns
        cells += [shared | {"group": g, "answer": a, "value": grid.at[g, a]} for g in grid.index for a in grid]
    if not grids:
        return nothing("answers with no memory", ax, width)
    numbers = marked(pd.DataFrame(cells), table)
    canvas, most = Canvas(ax, width, COLUMN if len(grids) == 1 else PAGE), max(grid.shape[1] for grid, *_ in grids)
    row_labels = [[fitted(group, 0.3 * canvas.width, SMALL, most=2) for group in grid.index] for grid, *_ in grids]
    left = max(length(label, SMALL) for labels in row_labels for label in labels) + 1
    across = min(len(grids), max(canvas.width // (left + 3.5 * most + 2), 1))
    columns = [column_labels(grid.columns, (canvas.width / across - left - 1) / most) for grid, *_ in grids]
    height = 2.4 * max(map(len, row_labels)) + max(below for *_, below in columns) - 1
    axes, room = canvas.panels(
        list(titles(numbers, names).values()), height=height, left=left * across, least=3.5 * most + 2
    )
    cell = {"annot": True, "fmt": ".0f", "annot_kws": {"size": pt(min(1, room / most / 2.2))}, "linewidths": 1}
    bare = {"cbar": False, "xticklabels": False, "yticklabels": False}
    for ax, (grid, *_) in zip(axes, grids, strict=True):  # before any label, since seaborn draws what is there
        sns.heatmap(grid.to_numpy(), vmin=0, vmax=100, cmap="Blues", ax=ax, **cell, **bare)
    for ax, (_, earns, _), down, (along, look, _) in zip(axes, grids, row_labels, columns, strict=True):
        ax.set_xticks([column + 0.5 for column in range(len(along))], along, **look)
        ax.set_yticks([row + 0.5 for row in range(len(down))], down, size=pt(SMALL))
        ax.tick_params(length=0, labelleft=True)
        ax.set_xlabel(f"Answer (earns {earns:.1f}%)")
    note += " Earns: the accuracy that these likings alone give on the seeds' rules."
    if any(cut for *_, cut in grids):
        note += f" Only the {MOST_NAMES} commonest groups and answers are shown."
    return canvas.finish(numbers, "Answers with no memory.", note)
