"""Did the test itself work?"""

from collections.abc import Sequence

import pandas as pd
from scipy import special

from .samples import PAIR

MOST_UNREADABLE = 0.05
LEAST_MASS = 0.5
MOST_ABOVE_CHANCE = 0.10


def fault(calls: pd.DataFrame, conditions: Sequence[str] = PAIR) -> str | None:
    """Why the calls behind one verdict make it invalid, if they do."""
    for name in conditions:
        chosen = calls[calls.condition == name]
        bad = chosen.status[chosen.status != "ok"]
        if len(bad) > MOST_UNREADABLE * len(chosen):
            kinds = ", ".join(f"{n} {str(kind).replace('_', ' ')}" for kind, n in bad.value_counts().items())
            return f"{len(bad) / len(chosen):.1%} of its {name} calls gave no answer ({kinds}), and the limit is 5%"
        if chosen.mass.mean() < LEAST_MASS:
            return f"only {chosen.mass.mean():.0%} of its probability fell on allowed answers under {name}"
    if not calls.answer.fillna("").astype(bool).any():
        return "every output was empty"
    invisible = set(PAIR) <= set(conditions) and _flip_is_invisible(calls)
    return "flipping the labels left the prompts unchanged" if invisible else None


def above_chance(scores: pd.Series, chance: float) -> bool:
    """The study's no-memory stop rule, unless there are so few questions that luck would explain it."""
    scores = scores.dropna()
    if scores.empty or scores.mean() <= chance + MOST_ABOVE_CHANCE:
        return False
    return bool(special.bdtrc(round(scores.sum()) - 1, len(scores), chance) < 0.01)


def _flip_is_invisible(calls: pd.DataFrame) -> bool:
    if calls.prompt.isna().all():  # imported replies come without their prompts
        return False
    columns = calls[["condition", "seed", "trial", "system", "prompt", "memory"]].to_numpy()
    true, flipped = ({(row[1], row[2]): tuple(row[3:]) for row in columns if row[0] == name} for name in PAIR)
    twins = [(true[question], flipped[question]) for question in true.keys() & flipped.keys()]
    # Two loops can differ through their own answers, so only memories with the same attempts are compared.
    same = [
        first[:2] == second[:2]
        for first, second in twins
        if first[2] and [entry[:2] for entry in first[2]] == [entry[:2] for entry in second[2]]
    ]
    return all(same) if same else not any(first[2] for first, _ in twins)
