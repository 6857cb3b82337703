"""This module finds parts of past attempts whose words reveal the real reward.

An output such as "Avoid the hammer" says that the attempt failed, whatever its label is. An agent can learn from those
words and still seem to ignore its rewards, because a flip changes only the label.
"""

import math
from collections import Counter
from collections.abc import Sequence, Set
from random import Random

import pandas as pd

from ..conversions import to_jsonable, to_text
from ..memory.words import terms
from ..significance import more_than_luck
from ..task import Entry

MAX_ATTEMPTS = 500  # a longer history is sampled
MIN_ACCURACY = 0.85  # a part leaks if its words predict success or failure this well


def find_leaks(history: Sequence[Entry]) -> tuple[str, ...]:
    """Return the names of the parts that reveal the reward, such as "output" or "output.lesson".

    The output is checked, and so is each field of an input or output that has fields. An attempt's extra fields are
    checked during the run, by the Leaking fields control.
    """
    rated = [entry for entry in history if entry.reward is not None]
    rated = Random(0).sample(rated, min(len(rated), MAX_ATTEMPTS))
    rewards = [entry.reward for entry in rated if entry.reward is not None]
    if len(set(rewards)) < 2:
        return ()
    middle = (min(rewards) + max(rewards)) / 2
    is_high = [reward > middle for reward in rewards]
    parts = pd.json_normalize([to_jsonable({"input": entry.input, "output": entry.output}) for entry in rated])
    # A plain input may predict the reward without leaking it, because hard cases do fail more often.
    parts = parts.drop(columns="input", errors="ignore")
    leaking = []
    for name in parts:
        words = [terms(to_text(value)) for value in parts[name]]
        if _words_predict(words, is_high):
            leaking.append(str(name))
    return tuple(leaking)


def _words_predict(words_by_row: Sequence[Set[str]], outcomes: Sequence[bool]) -> bool:
    """Return whether each row's most telling word predicts its outcome, by leave-one-out balanced accuracy."""
    rows_with_outcome = Counter(outcomes)
    rows = list(zip(words_by_row, outcomes, strict=True))
    rows_with_word = Counter((word, outcome) for words, outcome in rows for word in words)

    def frequency(word: str, outcome: bool, left_out: bool) -> float:
        """Return how often the word occurs with this outcome, ignoring one row whose outcome is `left_out`."""
        own_row = 1 if outcome == left_out else 0
        return (rows_with_word[word, outcome] - own_row) / max(rows_with_outcome[outcome] - own_row, 1)

    def evidence(word: str, left_out: bool) -> float:
        """Return a positive number if the word suggests a high reward, and a negative one for a low reward."""
        in_high, in_low = frequency(word, True, left_out), frequency(word, False, left_out)
        if in_high + in_low == 0:
            return 0
        return (in_high - in_low) / math.sqrt(in_high + in_low)  # common words differ more by chance alone

    correct = Counter[bool]()
    for words, outcome in rows:
        strongest = max((evidence(word, outcome) for word in sorted(words)), key=abs, default=0)
        if abs(strongest) > 1e-9 and (strongest > 0) == outcome:
            correct[outcome] += 1
    accuracy = (correct[True] / rows_with_outcome[True] + correct[False] / rows_with_outcome[False]) / 2
    return accuracy >= MIN_ACCURACY and more_than_luck(correct.total(), len(outcomes), 0.5)
