"""Tables of text for people, and their spelling in CSV, Markdown and LaTeX. A name is always only text."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..analysis.verdicts import Verdict
from ..plain import dollars
from ..stats import points
from .names import in_order

_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "−": "$-$", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}",
    **{character: "\\" + character for character in "&%$#_{}"},
}  # fmt: skip


def with_interval(value: float, low: float | None, high: float | None) -> str:
    if low is None or high is None or pd.isna(low):
        return points(value)
    return f"{points(value)} [{points(low)}, {points(high)}]"


def place(row: Any) -> str:
    return f"loop, block {row.block}" if pd.isna(row.k) else f"k = {row.k}"


def verdict_table(verdicts: Sequence[Verdict], metrics: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    contrasts: dict[Any, Any] = {
        (row.series, place(row), row.scope, row.metric): row
        for row in metrics[metrics.metric.isin(["gap", "help", "harm"])].itertuples()
    }
    rows = []
    for v in verdicts:
        row = {"model": labels[v.setup["series"]], "test": place(v.place), "role": v.role, "verdict": v.verdict}
        for name in ("gap", "help", "harm"):
            if found := contrasts.get((v.setup["series"], place(v.place), v.scope, name)):
                row |= {"seeds": str(found.seeds)} if name == "gap" else {}
                row[name] = with_interval(found.value, found.low, found.high)
                if name == "gap" and found.seeds > 1:
                    row["gap, bootstrap"] = f"[{points(found.bootstrap_low)}, {points(found.bootstrap_high)}]"
        rows.append(row | ({"study's rule": v.study_rule} if v.study_rule else {}))
    return pd.DataFrame(rows).fillna("")


def metric_table(metrics: pd.DataFrame, labels: Mapping[str, str], names: Sequence[str]) -> pd.DataFrame:
    """These metrics down the side, by condition; the sizes or blocks across."""
    rows: dict[tuple[Any, ...], dict[str, str]] = {}
    chosen = metrics[metrics.metric.isin(names)]
    order = {name: i for i, name in enumerate(in_order(chosen.condition.dropna()))}
    series = list(labels)
    row: Any
    for row in chosen.itertuples():
        condition = row.condition if isinstance(row.condition, str) else ""
        key = (
            series.index(row.series),
            row.scope != "planned",
            row.scope,
            names.index(row.metric),
            order.get(condition, 0),
        )
        head = {"model": labels[row.series], "seeds": row.scope, "metric": row.metric, "condition": condition}
        bare = not condition or row.metric.endswith(("_uniform", "_own")) or row.low == row.high
        rows.setdefault(key, head)[place(row)] = (
            points(row.value) if bare else with_interval(row.value, row.low, row.high)
        )
    table = pd.DataFrame([rows[key] for key in sorted(rows)]).fillna("")
    if table.empty:
        return table
    across = sorted(table.columns[4:], key=lambda name: (name[0], int(name.split()[-1])))
    return table[["model", *["seeds"] * bool((table.seeds != "planned").any()), "metric", "condition", *across]]


def precision_table(needs: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    rows: Any = needs.astype({"k": "Int64", "block": "Int64"}).itertuples() if len(needs) else ()
    return pd.DataFrame(
        [
            (
                labels[r.series],
                place(r),
                f"±{r.half_width:g}",
                f"{r.seeds:,}",
                f"{r.calls:,}",
                dollars(r.usd) if r.usd else "",
            )
            for r in rows
        ],
        columns=["model", "test", "interval", "seeds", "calls", "cost"],
    )


def write_csv(table: pd.DataFrame, path: Path) -> None:
    def inert(cell: Any) -> Any:  # a spreadsheet would run text that starts like a formula
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell

    table.astype(object).apply(lambda column: pd.Series(map(inert, column), column.index, dtype=object)).to_csv(
        path, index=False, errors="backslashreplace"
    )


def in_markdown(words: object) -> str:
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(words).split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(table: pd.DataFrame) -> str:
    header, *body = (f"| {' | '.join(map(in_markdown, row))} |" for row in [table.columns, *table.to_numpy()])
    return "\n".join([header, "|" + "---|" * table.shape[1], *body]) + "\n"


def latex(table: pd.DataFrame) -> str:
    def line(cells: Any) -> str:
        return " & ".join(" ".join(str(cell).split()).translate(str.maketrans(_LATEX)) for cell in cells) + r" \\"

    opening = ["% Needs \\usepackage{booktabs}", rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}", r"\toprule"]
    return "\n".join(
        [*opening, line(table.columns), r"\midrule", *map(line, table.to_numpy()), r"\bottomrule", "\\end{tabular}\n"]
    )
