"""Did the test itself work?"""

from collections import Counter
from collections.abc import Sequence

import pandas as pd
from scipy import special

from .samples import PAIR

MOST_UNREADABLE = 0.05
LEAST_MASS = 0.5
MOST_ABOVE_CHANCE = 0.10


def behind(there: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The calls that those at one place rest on: in a loop every trial so far, of the seeds that broke off too."""
    if there.block.isna().all():
        return there
    last: int = there.trial.max()
    return rows[(rows.experiment == "loop") & rows.planned.isin(there.planned) & (rows.trial <= last)]


def fault(calls: pd.DataFrame, conditions: Sequence[str] = PAIR) -> str | None:
    """Why the calls behind one verdict make it invalid, if they do."""
    for name in conditions:
        chosen = calls[calls.condition == name]
        lost = _lost_trials(chosen, calls.trial.max())
        bad = Counter(chosen.status[chosen.status != "ok"]) + Counter({"lost after a failed call": lost})
        if (share := bad.total() / max(len(chosen) + lost, 1)) > MOST_UNREADABLE:
            kinds = ", ".join(f"{n} {kind.replace('_', ' ')}" for kind, n in bad.most_common())
            return f"{share:.1%} of its {name} calls gave no answer ({kinds}), and the limit is 5%"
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


def _lost_trials(calls: pd.DataFrame, last: int) -> int:
    """A model's loop waits at a failed call for the next run."""
    if not (calls.status == "failed").any():
        return 0
    ends = calls[calls.experiment == "loop"].sort_values("trial").drop_duplicates("seed", keep="last")
    return int((last - ends.trial[ends.status == "failed"]).sum())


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
