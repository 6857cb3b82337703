"""Cheap checks that stop a run before it wastes time or money, or mixes two models."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean

import pandas as pd

from ..analysis.validity import LEAST_MASS, MOST_UNREADABLE, above_chance
from ..errors import BadInput, Stopped
from ..io.messages import say
from ..schema.calls import Call, Reply
from ..schema.rows import Row

GUARDS = ("pilot", "no-memory", "swapped-model", "changed-agent")

# A notebook leaves out a sentence that begins with "Or" if it has no control for its flag.
_ROOM = "Or raise the token limit in its settings, or turn thinking off, which may be using up its tokens."
_FIRMER = "Or make the template ask more firmly for the name alone, and for a guess when unsure (--template)."
_EXACT = "Or, on a local model, choose --readout exact."
_ADVICE = {"refused": [_FIRMER], "cut_off": [_ROOM, _FIRMER, _EXACT], "empty": [_ROOM], "unreadable": [_FIRMER, _EXACT]}


class Guards:
    """Each check applies only if the model asks for it, and only warns if the user has overridden it."""

    def __init__(self, wanted: Collection[str], overridden: Collection[str], saved: Iterable[Call]) -> None:
        self.wanted, self.overridden = wanted, overridden
        self._served_by = {call.reply.served_by for call in saved if call.reply.served_by}

    def check_pilot(self, rows: Sequence[Row], reused: bool) -> None:
        answered = [row for row in rows if row.status != "failed"]
        if rows and not answered:
            self.stop("pilot", f"All {len(rows)} calls of the pilot failed. The first:\n{rows[0].error}")
        _warn_of_low_mass(answered)
        bad = [row for row in answered if row.status != "ok"]
        # One odd reply among a few dozen says little.
        if len(bad) <= MOST_UNREADABLE * len(answered) or (len(bad) == 1 and len(answered) > 4):
            return
        kinds = Counter("empty" if r.status == "unreadable" and not (r.reply or "").strip() else r.status for r in bad)
        counts = ", ".join(f"{n} {kind.replace('_', ' ')}" for kind, n in kinds.most_common())
        distinct = list({row.reply: row for row in reversed(bad)}.values())[::-1]
        lines = [f"The pilot could not read {len(bad)} of {len(answered)} replies ({counts})."]
        for row in distinct[:3]:
            where = "with no memory" if row.k == 0 else f"under {row.condition}"
            lines.append(f"  {row.status} {where}: {(row.reply or '')[:160]!r}")
        if reused:
            lines.append("These are saved replies. If you have mended the cause since, ask again (--ask-again).")
        remedies = dict.fromkeys(remedy for kind in kinds for remedy in _ADVICE[kind])
        self.stop("pilot", "\n".join([*lines, " ".join(["Try another model.", *remedies])]))

    def check_no_memory(self, rows: Sequence[Row], chance: float) -> None:
        scores = pd.Series([row.score for row in rows], dtype=float)
        if above_chance(scores, chance):
            self.stop(
                "no-memory",
                f"With no memory the model scores {scores.mean():.1%}, over 10 points above chance ({chance:.0%}). "
                "Its liking for some names may match these seeds' rules; the balanced design, on a multiple of four "
                "seeds, cancels that.",
            )

    def check_server(self, reply: Reply) -> None:
        if not reply.served_by or reply.served_by in self._served_by or "swapped-model" not in self.wanted:
            return
        if self._served_by:
            self.stop(
                "swapped-model",
                f"The service now answers with {reply.served_by}, but this run's earlier replies came from "
                f"{' and '.join(sorted(self._served_by))}. Two models must not be pooled: put the first one back, or "
                "run the new one in another folder.",
            )
        self._served_by.add(reply.served_by)

    def stop(self, guard: str, message: str, kind: type[Stopped | BadInput] = Stopped) -> None:
        """A fault in what the user gave, and not in what a model did, is BadInput."""
        if guard in self.overridden:
            return say(f"{message}\nGoing on, since the {guard} check is overridden.")
        error = kind(f"{message}\nTo go on regardless, override the {guard} check (--override {guard}).")
        if isinstance(error, Stopped):
            error.guard = guard
        raise error


def _warn_of_low_mass(rows: Sequence[Row]) -> None:
    masses = [row.mass for row in rows if row.mass is not None and row.memory and not row.info.votes]
    if masses and fmean(masses) < LEAST_MASS:
        say(
            f"Warning: only {fmean(masses):.0%} of this model's probability falls on an allowed answer, so its "
            "verdict may be invalid. Try fewer answers, a larger model or --readout sample."
        )
