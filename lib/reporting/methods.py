"""A methods paragraph for one series, from what was saved with it."""

import json

import pandas as pd

from ..analysis.samples import about, cases_by_seed, info, last_block, nearest_size
from ..plain import counted, dollars
from .names import in_order

_OPENINGS = {
    "real": "We tested {model}",
    "simulated": "We simulated the agent {model}, which is no language model,",
    "imported": "We reanalysed the published replies of {model}, made with the original study's prompt wording,",
}
_READOUTS = {
    "exact": "Scores are the probability of the right answer, under decoding constrained to the allowed answers at "
    "temperature 1; in the loop, each move was drawn from that distribution.",
    "sample": "Each call gave one reply. An unreadable reply counts as wrong; a failed call is left out with its pair.",
}


def methods(rows: pd.DataFrame, margin: float) -> str:
    first, task, header = rows.iloc[0], about(rows), info(rows).headers[-1]
    words = [f"{_OPENINGS[first.source].format(model=first.model)} on the task “{task.name}” ({first.design} design)."]
    for experiment, calls in rows.groupby("experiment"):
        # A stopped run may have got no further on a seed than its no-memory calls, or the start of its loop.
        done = calls[calls.k.isin([nearest_size(calls) or 0]) | calls.block.isin([last_block(calls) or 0])]
        done = done[done.seed.isin(cases_by_seed(done).index)]
        cases = cases_by_seed(done if experiment == "fixed" else calls[calls.seed.isin(done.seed)])
        each = f"{cases.min()} to " * bool(cases.min() < cases.max()) + counted(cases.max(), "case")
        added = done.seed[~done.planned].nunique()
        seeds = counted(len(cases), "seed") + f" ({added} of them added after the first run)" * bool(added)
        sizes = ", ".join(map(str, sorted(calls.k.dropna().unique())))
        shape = (
            f"tested fixed memories of {sizes} attempts on"
            if experiment == "fixed"
            else "let it build its own memory over"
        )
        conditions = ", ".join(in_order(calls.condition))
        words.append(f"On {seeds} we {shape} {each} a seed, under the conditions {conditions}.")
    words.append(_READOUTS[first.readout])
    if settings := {name: value for name, value in json.loads(first.settings).items() if value not in (None, "")}:
        words.append(f"Settings: {', '.join(f'{name} {value}' for name, value in settings.items())}.")
    if header.parts:
        words.append(f"The prompt template has the hash {first.template}.")
    usage = f"The results are {len(rows):,} calls, of which {(rows.status != 'ok').sum():,} gave no readable answer"
    if rows.tokens_in.notna().any():
        usage += f", with {rows.tokens_in.sum():,.0f} tokens in and {rows.tokens_out.sum():,.0f} out"
    cost = (
        "were not priced"
        if first.source == "imported" or first.model.startswith(("agent:", "server:"))
        else "cost nothing in fees"
    )
    words.append(f"{usage}; they {f'cost {dollars(rows.usd.sum())}' if rows.usd.sum() else cost}.")
    words.append(
        "Contrasts are paired within a seed. Intervals are 95% t intervals over seeds, widened where sampling noise or "
        f"a rare kind of seed could otherwise be missed; an effect inside ±{margin:g} points counts as negligible."
    )
    words += [f"The {name} check was overridden." for name in info(rows).overrides]
    local = first.model.startswith("hf:")
    used = ("rewardflip", "python", *["torch", "transformers"] * local, first.model.partition(":")[0])
    software = ", ".join(f"{name} {header.versions[name]}" for name in used if name in header.versions)
    device = f", on {header.card.device}" if local else ""
    return " ".join([*words, f"Software: {software}{device}; last run on {header.started[:10]}."])
