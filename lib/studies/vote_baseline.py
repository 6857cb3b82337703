"""This module scores a vote of past attempts with no model behind it, which shows how much an agent itself adds."""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean

from ..memory import Memory
from ..pipeline import Pipeline, PreparedCase
from ..running.chains import GradedAnswer, follow_chains, seeds_of, start_chains
from ..schema.designs import Design, block_of

VOTE_SIZE = 16  # the number of similar attempts that vote, unless the user's memory is itself a vote


def vote_accuracy(pipeline: Pipeline, design: Design) -> float:
    """Return the accuracy, in percent, of the vote alone over all cases of a design."""
    return _percent([grade for _, grade in _grade_the_vote(pipeline, design)])


def vote_accuracy_by_block(pipeline: Pipeline, design: Design) -> tuple[float, ...]:
    """Return the accuracy, in percent, of the vote alone in each block of a loop's trials."""
    grades_by_block = defaultdict(list)
    for prepared, grade in _grade_the_vote(pipeline, design):
        grades_by_block[block_of(prepared.trial, design.trials)].append(grade)
    return tuple(_percent(grades_by_block[number]) for number in sorted(grades_by_block))


def _grade_the_vote(pipeline: Pipeline, design: Design) -> list[tuple[PreparedCase, float]]:
    """Let the vote answer every case of a design under true labels, and return each case with its grade."""
    memory = pipeline.memory
    if not (memory and memory.votes):
        memory = Memory(size=VOTE_SIZE, embed=memory.embed if memory else None, use="vote")
    graded = []

    def answer_by_vote(prepared: PreparedCase) -> GradedAnswer:
        assert prepared.decide is not None
        output = prepared.decide(None)  # None stands for an agent that gives no answer of its own
        grade = 0.0
        if output is not None:
            grade = pipeline.task.grade(prepared.case, output) or 0.0
        graded.append((prepared, grade))
        return GradedAnswer(output, grade)

    true_labels_only = replace(design, conditions=("true",), loop_conditions=("true",))
    # `follow_chains` walks through every case of the design, and `answer_by_vote` collects the grades on the way.
    follow_chains(
        start_chains(Pipeline(pipeline.task, memory, pipeline.feedback), seeds_of(true_labels_only)), answer_by_vote
    )
    return graded


def _percent(grades: list[float]) -> float:
    return round(100 * fmean(grades), 2)
