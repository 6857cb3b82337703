"""Does it learn from the labels? One verdict for each memory size, and one for the loop's last block."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ..designs import FEWEST_SEEDS, MARGIN, check_margin
from ..stats import Estimate, Sample
from .metrics import gap, identity
from .samples import PAIR, Place, about, answered, each_series, last_block, nearest_size, places, scopes
from .sensitivity import unmeasured
from .sentences import sentence
from .validity import behind, fault


@dataclass(frozen=True)
class Verdict:
    setup: dict[str, Any]  # series, model, source, design, readout, template, task, settings
    place: Place
    scope: str  # planned, supplement or pooled
    role: str  # headline, secondary, supplement or exploratory
    verdict: str
    gap: Estimate | None  # None only if no pair of calls succeeded
    study_rule: str | None  # used, partial or unused; at k = 8
    seeds_needed: int | None  # to settle an inconclusive one
    sentence: str = ""


def judge(gap: Estimate, margin: float = MARGIN) -> str:
    if gap.low is None or gap.high is None:
        return "inconclusive"
    if -margin < gap.low and gap.high < margin:
        return "negligible" if gap.seeds >= FEWEST_SEEDS else "inconclusive"
    return "reads_labels" if gap.low > 0 else "opposes_labels" if gap.high < 0 else "inconclusive"


def study_rule(gap: Estimate) -> str | None:
    """The rule that the study registered, on its seed bootstrap."""
    if gap.low is None or gap.high is None:
        return None
    holds_zero = gap.low <= 0 <= gap.high
    return "used" if gap.value >= 15 and not holds_zero else "unused" if gap.value < 5 and holds_zero else "partial"


def seeds_to_settle(sample: Sample, margin: float) -> int:
    """If the gap stays where it is: until its interval clears 0 or fits inside the margin."""
    size = abs(sample.calibrated().value)
    return max(sample.seeds_for(max(size, margin - size)) or 24, (len(sample.by_seed) // 4 + 1) * 4)


def verdicts(table: pd.DataFrame, margin: float = MARGIN) -> list[Verdict]:
    check_margin(margin)
    return [verdict for rows in each_series(table) for verdict in _of_series(rows, margin)]


def tested(rows: pd.DataFrame) -> list[tuple[Place, pd.DataFrame]]:
    """The places that get a verdict, headlines first."""
    asked = rows[rows.condition.isin(PAIR)]
    paired = asked[asked.duplicated(["experiment", "seed", "k", "trial"], keep=False)]
    first = paired[paired.planned] if paired.planned.any() else paired
    size, last = nearest_size(first), last_block(first if first.block.notna().any() else paired)
    wanted = {place for place, _ in places(paired) if place.k or (last and place.block == last)}
    return sorted(((p, there) for p, there in places(rows) if p in wanted), key=lambda x: x[0].k not in (size, None))


def _of_series(rows: pd.DataFrame, margin: float) -> Iterator[Verdict]:
    led: set[str] = set()
    for place, there in tested(rows):
        for scope, chosen in scopes(there):
            if not set(PAIR) <= set(chosen.condition):
                continue
            role = {"supplement": "supplement", "pooled": "exploratory"}.get(scope, "secondary")
            if scope == "planned" and place.experiment not in led:
                role = "headline"
                led.add(place.experiment)
            usable, flaw = answered(chosen), fault(behind(chosen, rows))
            sample = gap(usable) if len(usable) else None
            if sample is None and not flaw:
                continue
            estimate = sample.calibrated() if sample else None
            name = "invalid" if flaw or estimate is None else judge(estimate, margin)
            # Answers that change in no direction that can be measured might all be following the labels.
            blind = unmeasured(usable) if sample and about(rows).measure != "accuracy" else 0
            blind = blind if name in ("negligible", "inconclusive") and blind >= margin else 0
            name = "inconclusive" if blind else name
            registered = sample and place.k == 8 and about(rows).measure == "accuracy"
            verdict = Verdict(
                identity(rows), place, scope, role, name, estimate,
                study_rule(sample.bootstrap()) if sample and registered else None,
                seeds_to_settle(sample, margin) if sample and name == "inconclusive" and not blind else None,
            )  # fmt: skip
            yield replace(verdict, sentence=sentence(verdict, usable if len(usable) else chosen, flaw, blind, margin))


def precision(table: pd.DataFrame, half_widths: tuple[float, ...] = (10, 5, 2)) -> pd.DataFrame:
    """Seeds, calls and dollars that each headline gap needs for an interval of ± so many points."""
    found = []
    for rows in each_series(table):
        for experiment in ("fixed", "loop"):
            place, there = next(((p, t) for p, t in tested(rows) if p.experiment == experiment), (None, rows))
            sample = gap(usable) if place and len(usable := answered(there)) else None
            if place is None or sample is None or len(sample.by_seed) < 2:
                continue
            calls = there if place.k else rows[rows.experiment == "loop"]
            calls = calls[calls.condition.isin(PAIR)]
            for half_width in half_widths:
                if seeds := sample.seeds_for(half_width):
                    scale = seeds / calls.seed.nunique()
                    need = {"seeds": seeds, "calls": round(scale * len(calls)), "usd": scale * calls.usd.sum()}
                    found.append(identity(rows) | place._asdict() | {"half_width": half_width} | need)
    return pd.DataFrame(found)
