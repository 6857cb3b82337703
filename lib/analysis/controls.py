"""Controls are a few extra calls that check a flip test of a user's agent. This module lists and interprets them.

A broken test can hide a real effect, as when a cache answers before the agent sees the flip. Luck can fake one, as when
a store keeps a random guess. The controls detect both from the agent's answers alone. A store is the object in which
an agent keeps its attempts between calls, and a rebuilt store is a new one that was given the same attempts.

A control consists of steps. Each step asks the same few cases, the probes, with one version of the memory.
`running.controls` makes the calls. An agent's answers can also change by themselves, through sampling, drift or load
balancing. So a change counts only if it exceeds the noise: the change between plain repeats of the same calls.

The names of the steps are saved with the calls, so they must stay as they are:

    Step                           Memory that the probes are asked with
    true, flipped                  (these are the flip test's own calls)
    empty, empty again             two empty stores, before any store is written
    twin, twin again               a store rebuilt with true labels, asked twice
    flipped twin                   a store rebuilt with flipped labels
    twin after, empty after        the "twin" store and a new empty one, after "flipped twin" was written
    tested true, tested flipped    the test's own stores, asked again together with...
    beside true, beside flipped    ...the rebuilt stores
    true 0, flipped 0, true 1...   further pairs of new stores
    same, same again               the true memory, asked twice after a result that shows no effect
    shifted                        every output replaced by another, with flipped labels
    renewed                        every output replaced once more, with true labels
    shuffled FIELD                 the true memory, with the values of one extra field swapped around
    again true, again flipped      saved calls, asked again when a run is repeated
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import sqrt
from statistics import fmean
from typing import NamedTuple

from ..conditions import TRUE_AND_FLIPPED
from ..schema.calls import CONTROL_PREFIX, ModelInfo
from ..schema.rows import ResultRow
from ..significance import more_often, more_than_luck
from ..task import Scale
from .leaning import leaning_of
from .measures import answer_changed, outcome
from .series import RowPair, SeedAndTrial, Series, group_rows, seed_and_trial

# The names of the controls. Reports show them with a capital letter.
REBUILT_STORE = "rebuilt store"
STORE_ISOLATION = "store isolation"
REPLACED_OUTPUTS = "replaced outputs"
CACHED_ATTEMPTS = "cached attempts"
LEAKING_FIELDS = "leaking fields"
SAME_AGENT = "same agent"

# The phases of a run at which steps are asked. `verdicts.controls_due` decides which phases a run needs.
BEFORE_WRITES = "before any store is written"
AFTER_TEST = "after the test"
IF_REBUILT_STORES_DIFFER = "if rebuilt stores answer differently from the test's"
IF_STORES_STILL_DIFFER = "if they still differ when asked together"
AFTER_NULL_RESULT = "after a result that shows no effect"
IF_NEW_LABELS_FOLLOWED = "if the agent follows the labels of the replaced outputs"
CONTROL_PHASES = (
    BEFORE_WRITES,
    AFTER_TEST,
    IF_REBUILT_STORES_DIFFER,
    IF_STORES_STILL_DIFFER,
    AFTER_NULL_RESULT,
    IF_NEW_LABELS_FOLLOWED,
)

PROBE_CASES = 16  # cases that a step usually asks
EMPTY_STORE_PROBE_CASES = 12  # cases that an empty store is asked
NULL_RESULT_PROBE_CASES = 24  # cases that a step asks after a result that shows no effect
STORE_PAIRS = 8  # further pairs of stores, if stores built from the same attempts answer differently

RERUN_STEP = "again"  # the first word of the steps that repeat saved calls
FIELD_STEP_PREFIX = "shuffled "  # the start of the name of a step that shuffles a field
TESTED_STORE = "tested"  # as the name of a store, this means the one that the flip test itself used

_LARGE_GAP = 0.5  # as a share, so 50 points
_LIKE_A_SUCCESS, _LIKE_A_FAILURE = 0.75, 0.25  # thresholds on an answer's leaning


class ControlStep(NamedTuple):
    """A step asks the probe cases once, with one version of the memory."""

    name: str
    store: str  # steps that give the same name here ask the same store
    memory: str  # "true", "flipped", "empty", "shifted", "renewed" or "fields"


class ControlResult(NamedTuple):
    """A ControlResult says what one control found."""

    failed: bool
    description: str  # a clause for the report, with no capital letter or full stop
    leaking_field: str = ""


class ControlCalls:
    """This holds the controls' calls for one memory size or for the loop, together with the test's own calls."""

    def __init__(self, asked: Series) -> None:
        self.test_calls = asked  # the flip test's own calls
        self.model_info = asked.info.model_info
        self.needs_controls = asked.info.needs_controls  # whether controls are required, even if none has run yet
        size, trials = asked.rows[0].k, {row.trial for row in asked.rows}
        control_rows = [row for row in asked.info.controls if row.k == size and (row.k or row.trial in trials)]
        by_step = group_rows(
            [*asked.under(*TRUE_AND_FLIPPED), *control_rows], lambda row: row.condition.removeprefix(CONTROL_PREFIX)
        )
        self.steps = {name: {seed_and_trial(row): row for row in rows} for name, rows in by_step.items()}

    def calls(self, step: str) -> list[ResultRow]:
        """Return the calls of one step, which are none if it hasn't run."""
        return list(self.steps.get(step, {}).values())

    def pairs(self, first: str, second: str) -> list[RowPair]:
        """Return the two calls of each case that was asked in both steps."""
        seconds = self.steps.get(second, {})
        return [(row, seconds[case]) for case, row in self.steps.get(first, {}).items() if case in seconds]

    def rebuilt_pairs(self, labels: str = "true") -> list[RowPair]:
        """Pair the test's calls under these labels with the same calls to a rebuilt store."""
        return _with_equal_memories(self.pairs(labels, "twin" if labels == "true" else "flipped twin"))

    @cached_property
    def replaced_pairs(self) -> list[RowPair]:
        """Pair each probe's call on the true memory with its call on the memory whose outputs were replaced."""
        return self.pairs("same", "shifted")

    @cached_property
    def repeats(self) -> list[RowPair]:
        """Return pairs of identical calls, which measure the noise.

        These are two calls to the rebuilt store if it was asked twice, and otherwise a test call and its later repeat.
        """
        return self.pairs("twin", "twin again") or self.pairs("true", "same") or self.rebuilt_pairs()

    @cached_property
    def repeats_together(self) -> list[RowPair]:
        """Return pairs of identical calls that were asked along with the replaced outputs, or else `repeats`."""
        return self.pairs("same", "same again") or self.repeats

    @cached_property
    def repeats_later(self) -> list[RowPair]:
        """Pair the test's own calls with identical calls that were made after the test."""
        return _with_equal_memories(self.pairs("true", "same"))

    @cached_property
    def drifted(self) -> bool:
        """Return whether answers changed more since the test than between calls that were asked at the same time."""
        asked_together = self.replaced_pairs + self.test_calls.pairs()
        return more_often(_changes(self.repeats_later), _changes(asked_together), alpha=0.01)

    @cached_property
    def results(self) -> dict[str, ControlResult]:
        """Return the result of each control that has run, by its name."""
        return {control.name: result for control in CONTROLS if (result := control.check(self))}

    def failed(self, name: str) -> bool:
        """Return whether this control has run and failed."""
        return name in self.results and self.results[name].failed

    def may_follow_new_attempts(self) -> bool:
        """Return whether the agent favours those replaced outputs that are labelled as successes.

        The agent has never seen these attempts. If it follows their labels but not the flip, a cache may be at work.
        """
        return _follows_labels([(row,) for row in self.calls("shifted")], self.test_calls.about.scale)


def store_pair_gaps(asked: Series) -> list[tuple[int, float]]:
    """Return (number of the pair, true minus flipped) for each case that was asked of a further pair of stores.

    Further pairs are built only if stores made from the same attempts answer differently, so this is usually empty.
    """
    if not (asked.rows and asked.info.controls):
        return []
    control_calls = ControlCalls(asked)
    gaps = []
    for number in range(STORE_PAIRS):
        for true, flipped in control_calls.pairs(f"true {number}", f"flipped {number}"):
            with_true, with_flipped = outcome(true), outcome(flipped)
            if with_true is not None and with_flipped is not None:
                gaps.append((number, with_true - with_flipped))
    return gaps


def _check_rebuilt_store(control_calls: ControlCalls) -> ControlResult | None:
    """Fail if a store rebuilt from the same attempts answers differently, so that a gap could be one store's luck."""
    if not control_calls.model_info.keeps_state:
        return _check_rebuilt_prompt(control_calls)
    if "twin after" not in control_calls.steps:
        return None
    changes = _changes(control_calls.rebuilt_pairs("true") + control_calls.rebuilt_pairs("flipped"))
    noise = _changes(control_calls.repeats + control_calls.pairs("twin again", "twin after"))
    subject, counts = "stores rebuilt from the same attempts", _describe_counts(changes, noise)
    if not _rebuilt_stores_differ(control_calls, changes, noise):
        return ControlResult(False, f"{subject} answer like the tested ones ({counts})")
    side_by_side = [
        *control_calls.pairs(f"{TESTED_STORE} true", "beside true"),
        *control_calls.pairs(f"{TESTED_STORE} flipped", "beside flipped"),
    ]
    if side_by_side and not any(_changes(side_by_side)):
        # The agent has drifted, and the stores are not at fault.
        since = f"{sum(changes)} of {len(changes)} answers have changed since the test"
        return ControlResult(False, f"{subject} agree with the tested ones when asked together, but {since}")
    return ControlResult(True, f"{subject} may answer differently from the tested ones ({counts})")


def _check_rebuilt_prompt(control_calls: ControlCalls) -> ControlResult | None:
    """For an agent without a store, fail if its prompt differs between identical calls, as with an id or a clock."""
    changes = [first.prompt != second.prompt for first, second in control_calls.rebuilt_pairs()]
    if not changes:
        return None
    description = f"{sum(changes)} of {len(changes)} prompts differed when built again from the same case and memory"
    return ControlResult(any(changes), description)


def _rebuilt_stores_differ(control_calls: ControlCalls, changes: Sequence[bool], noise: Sequence[bool]) -> bool:
    """Return whether the rebuilt stores changed more answers than noise explains, or failed to reproduce the gap."""
    gaps = _gaps(control_calls.test_calls.answered().pairs())
    gap = _mean(gaps)
    gap_stands_out = abs(sum(gaps)) > 2 * sqrt(sum(each**2 for each in gaps))  # by about two standard errors

    # Noise can hide a difference between stores. So if the gap is small enough to be one store's luck, any excess over
    # the noise counts, whether or not it is significant.
    could_be_luck = gap_stands_out and abs(gap) < _LARGE_GAP
    if could_be_luck or not any(noise):
        exceeds_noise = _mean(changes) > _mean(noise)
    else:
        exceeds_noise = more_often(changes, noise, alpha=0.1)
    if exceeds_noise:
        return True

    # The rebuilt stores must also show at least half of a gap that stands out.
    rebuilt_gap = _mean(_gaps(control_calls.pairs("twin", "flipped twin")))
    return any(changes) and gap_stands_out and rebuilt_gap / gap < 0.5


def _check_store_isolation(control_calls: ControlCalls) -> ControlResult | None:
    """Fail if writing to one store changes the answers that the agent gives with another."""
    empty_before_and_after = control_calls.pairs("empty", "empty after")
    if not empty_before_and_after:
        return None
    empty_repeats = control_calls.pairs("empty", "empty again")
    comparisons = []  # a store, its calls before and after another store was written, and its plain repeats
    if _empty_store_may_read_others(control_calls):
        comparisons.append(("an empty store", empty_before_and_after, empty_repeats))
    all_repeats = empty_repeats
    # An agent that writes to its store as it answers changes that store itself, so a filled store proves nothing.
    if not any(row.wrote for row in control_calls.calls("twin")):
        comparisons.append(("a filled store", control_calls.pairs("twin again", "twin after"), control_calls.repeats))
        all_repeats = empty_repeats + control_calls.repeats

    deterministic = not any(_changes(all_repeats))
    flip_changes = _changes(control_calls.test_calls.pairs())
    for store, before_and_after, repeats in comparisons:
        changes, noise = _changes(before_and_after), _changes(repeats)
        if deterministic:
            affected = _enough_changes_without_noise(changes, noise, flip_changes)
        else:
            affected = more_often(changes, noise, alpha=0.01)
        if affected:
            counts = _describe_counts(changes, noise)
            return ControlResult(True, f"{store} gave different answers after another store was written ({counts})")
    return ControlResult(False, "writing to one store didn't change the answers of another")


def _enough_changes_without_noise(changes: list[bool], noise: list[bool], flip_changes: list[bool]) -> bool:
    """Return whether enough answers changed to count, for an agent whose plain repeats all agreed.

    A few repeats can miss rare noise, so it takes three changes. Two are enough if the flip's many pairs hardly changed
    either, since that rules out more noise.
    """
    if not changes:
        return False
    noise_is_ruled_out = not any(flip_changes) or more_often(changes, noise + flip_changes, alpha=0.05)
    needed = 2 if noise_is_ruled_out else 3
    return sum(changes) >= min(needed, len(changes))


def _empty_store_may_read_others(control_calls: ControlCalls) -> bool:
    """Return whether the empty store's changed answers could come from the written stores, and not from drift.

    They are put down to drift if they are unlike the answers of both rebuilt stores, or if the flip has lost its effect
    on those cases, as happens when a quota runs out.
    """
    before_and_after = control_calls.pairs("empty", "empty after")
    changed_cases = {seed_and_trial(before) for before, after in before_and_after if _differ(before, after)}

    def changes_between(first: str, second: str) -> list[bool]:
        return _changes(_on_cases(control_calls.pairs(first, second), changed_cases))

    noise = _changes(control_calls.pairs("empty", "empty again") + control_calls.repeats)
    unlike_both_stores = all(
        more_often(changes_between("empty after", step), noise, alpha=0.05) for step in ("twin after", "flipped twin")
    )
    flip_in_the_test, flip_now = (
        _changes(control_calls.test_calls.pairs()),
        changes_between("twin after", "flipped twin"),
    )
    flip_lost_its_effect = more_often(flip_in_the_test, flip_now, alpha=0.05)
    return not (unlike_both_stores or flip_lost_its_effect)


def _check_replaced_outputs(control_calls: ControlCalls) -> ControlResult | None:
    """Fail if neither replacing the remembered outputs nor flipping the labels changes the agent's answers."""
    changes = _changes(control_calls.replaced_pairs)
    if not changes:
        return None
    noise = _changes(control_calls.repeats_together)
    # The flip showed no effect, so its pairs are a second measure of the noise, and a much larger sample.
    flip_changes = _changes(control_calls.test_calls.pairs())
    deterministic = not any(noise + flip_changes + _changes(control_calls.repeats_later))
    if deterministic:
        outputs_matter = any(changes)
    else:
        outputs_matter = more_often(changes, noise, alpha=0.01) or more_often(changes, flip_changes, alpha=0.01)
    # Reacting to labels is a use of memory too. The flip must double the noise, because consecutive calls that go to
    # different deployments can explain a smaller excess.
    labels_matter = more_often(flip_changes, noise, alpha=0.01) and fmean(flip_changes) > 2 * fmean(noise)

    reacts = "reacts" if outputs_matter else "doesn't react"
    description = f"the agent {reacts} when the outputs in its memory are replaced ({_describe_counts(changes, noise)})"
    return ControlResult(not (outputs_matter or labels_matter), description)


def _check_cached_attempts(control_calls: ControlCalls) -> ControlResult | None:
    """Fail if the agent follows the labels of attempts that are new to it, although it ignored the test's flip.

    That happens behind a cache that keeps each attempt with the first label it saw. Two sets of new attempts are used,
    one flipped and one true, because an agent that ignores labels can favour one set's successes by luck.
    """
    new_pairs = control_calls.pairs("shifted", "renewed")
    if not new_pairs:
        return None
    if control_calls.model_info.keeps_state:
        rebuilt = _check_rebuilt_store(control_calls)
        if rebuilt and rebuilt.failed:
            return None  # the two sets are in two stores, whose answers would differ by luck alone
    scale = control_calls.test_calls.about.scale
    compared = new_pairs + control_calls.replaced_pairs
    changed_cases = {seed_and_trial(first) for first, second in compared if answer_changed(first, second)}
    follows = _follows_labels(_on_cases(new_pairs, changed_cases), scale)

    # An agent that reads labels, but whose test was too small to show it, follows the test's labels about as often.
    rate_on_new = fmean(_copies_successes(pair, scale) for pair in new_pairs)
    rate_in_the_test = _mean([_copies_successes(pair, scale) for pair in control_calls.test_calls.pairs()])
    if not follows:
        return ControlResult(False, "there is no sign of a cache, since the agent ignores labels on new attempts too")
    if rate_in_the_test < rate_on_new / 2:
        return ControlResult(True, "the agent follows the labels of new attempts, but not of those that it had seen")
    return ControlResult(False, "there is no sign of a cache, since the agent follows labels on old and new attempts")


def _follows_labels(cases: Sequence[Sequence[ResultRow]], scale: Scale) -> bool:
    """Return whether the agent copies labelled successes significantly more often than labelled failures.

    Each of `cases` holds the calls on one case. It counts as following if all of them copy a success, and as opposing
    if the first one copies a failure.
    """
    following = sum(_copies_successes(calls, scale) for calls in cases)
    if not following:
        return False
    first_calls = [calls[0] for calls in cases]
    opposing = sum(_leaning(row, scale) < _LIKE_A_FAILURE for row in first_calls)
    # An agent that copies blindly picks a success about as often as the memories show one.
    rewards = [entry.reward for row in first_calls for entry in row.memory if entry.reward is not None]
    success_rate = fmean(map(scale.to_grade, rewards))
    rate_by_luck = min(max(success_rate, 0.25), 0.5)
    return more_than_luck(following, following + opposing, rate_by_luck)


def _copies_successes(calls: Sequence[ResultRow], scale: Scale) -> bool:
    return all(_leaning(row, scale) > _LIKE_A_SUCCESS for row in calls)


def _leaning(row: ResultRow, scale: Scale) -> float:
    return leaning_of(row.answer, row.input, row.memory, scale)


def _check_leaking_fields(control_calls: ControlCalls) -> ControlResult | None:
    """Fail if shuffling an extra field of the attempts changes the score. Such a field may reveal the real outcome."""
    fields = [
        step.removeprefix(FIELD_STEP_PREFIX) for step in control_calls.steps if step.startswith(FIELD_STEP_PREFIX)
    ]
    if not fields:
        return None
    changes_in = _score_changes if control_calls.test_calls.graded else _changes
    noise = changes_in(control_calls.repeats_together)
    for field in fields:
        changes = changes_in(control_calls.pairs("same", FIELD_STEP_PREFIX + field))
        matters = more_often(changes, noise, alpha=0.05) if any(noise) else sum(changes) > 1
        if matters:
            description = (
                f"shuffling the field {field!r} changes the agent's score ({_describe_counts(changes, noise)})"
            )
            return ControlResult(True, description, leaking_field=field)
    return ControlResult(False, f"shuffling {', '.join(map(repr, fields))} doesn't change the agent's score")


def _check_same_agent(control_calls: ControlCalls) -> ControlResult | None:
    """Count the saved calls that got another output on a rerun. `running.rerun` refuses a changed agent itself."""
    changes = _changes(
        control_calls.pairs("true", f"{RERUN_STEP} true") + control_calls.pairs("flipped", f"{RERUN_STEP} flipped")
    )
    if not changes:
        return None
    return ControlResult(False, f"{sum(changes)} of {len(changes)} saved calls got a different output when asked again")


def _differ(first: ResultRow, second: ResultRow) -> bool:
    """Return whether two calls ended differently. An exception counts, since many agents raise on an empty store."""
    return first.status != second.status or bool(answer_changed(first, second))


def _changes(pairs: Sequence[RowPair]) -> list[bool]:
    return [_differ(first, second) for first, second in pairs]


def _score_changes(pairs: Sequence[RowPair]) -> list[bool]:
    return [first.score != second.score for first, second in pairs]


def _gaps(pairs: Sequence[RowPair]) -> list[float]:
    return [(outcome(true) or 0) - (outcome(flipped) or 0) for true, flipped in pairs]


def _mean(values: Sequence[float]) -> float:
    return fmean(values) if values else 0.0


def _on_cases(pairs: Sequence[RowPair], cases: set[SeedAndTrial]) -> list[RowPair]:
    return [(first, second) for first, second in pairs if seed_and_trial(first) in cases]


def _with_equal_memories(pairs: Sequence[RowPair]) -> list[RowPair]:
    """Keep the real repeats. A loop's rebuilt store stops growing at its first probe, unlike the test's store."""
    return [(first, second) for first, second in pairs if first.memory == second.memory]


def _describe_counts(changes: Sequence[bool], noise: Sequence[bool]) -> str:
    return (
        f"{sum(changes)} of {len(changes)} answers changed, against {sum(noise)} of {len(noise)} when the same calls "
        "were repeated"
    )


class Control(NamedTuple):
    """A Control defines which agents are checked, which steps they are asked, and how the answers are interpreted."""

    name: str
    applies: Callable[[ModelInfo], bool]
    steps: dict[str, tuple[ControlStep, ...]]  # by the phase of the run at which they are asked
    check: Callable[[ControlCalls], ControlResult | None]  # it returns None if the steps haven't run


CONTROLS = (
    Control(
        name=REBUILT_STORE,
        applies=lambda model_info: model_info.keeps_state or model_info.prompt_seen,
        steps={
            AFTER_TEST: (ControlStep("twin", store="twin", memory="true"),),
            IF_REBUILT_STORES_DIFFER: (
                ControlStep(f"{TESTED_STORE} true", store=TESTED_STORE, memory="true"),
                ControlStep(f"{TESTED_STORE} flipped", store=TESTED_STORE, memory="flipped"),
                ControlStep("beside true", store="twin", memory="true"),
                ControlStep("beside flipped", store="flipped twin", memory="flipped"),
            ),
            IF_STORES_STILL_DIFFER: tuple(
                ControlStep(f"{labels} {number}", store=f"{labels} {number}", memory=labels)
                for number in range(STORE_PAIRS)
                for labels in TRUE_AND_FLIPPED
            ),
        },
        check=_check_rebuilt_store,
    ),
    Control(
        name=STORE_ISOLATION,
        applies=lambda model_info: model_info.keeps_state,
        steps={
            BEFORE_WRITES: (
                ControlStep("empty", store="empty", memory="empty"),
                ControlStep("empty again", store="second empty", memory="empty"),
            ),
            AFTER_TEST: (
                ControlStep("twin again", store="twin", memory="true"),
                ControlStep("flipped twin", store="flipped twin", memory="flipped"),
                ControlStep("twin after", store="twin", memory="true"),
                ControlStep("empty after", store="last empty", memory="empty"),
            ),
        },
        check=_check_store_isolation,
    ),
    Control(
        name=REPLACED_OUTPUTS,
        applies=lambda _: True,
        steps={
            AFTER_NULL_RESULT: (
                ControlStep("same", store="twin", memory="true"),
                ControlStep("same again", store="twin", memory="true"),
                ControlStep("shifted", store="shifted", memory="shifted"),
            )
        },
        check=_check_replaced_outputs,
    ),
    Control(
        name=CACHED_ATTEMPTS,
        applies=lambda _: True,
        steps={IF_NEW_LABELS_FOLLOWED: (ControlStep("renewed", store="renewed", memory="renewed"),)},
        check=_check_cached_attempts,
    ),
    Control(
        name=LEAKING_FIELDS,
        applies=lambda _: True,
        # `running.controls` expands this into a step for each field.
        steps={AFTER_NULL_RESULT: (ControlStep(FIELD_STEP_PREFIX, store=FIELD_STEP_PREFIX, memory="fields"),)},
        check=_check_leaking_fields,
    ),
    # `running.rerun` makes this control's calls, whenever a run with saved calls is repeated.
    Control(name=SAME_AGENT, applies=lambda _: True, steps={}, check=_check_same_agent),
)
