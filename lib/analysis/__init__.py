"""This package turns a table of results into estimates and verdicts. It makes no model calls and writes no files.

A flip test asks each case twice: once with true reward labels in the agent's memory, and once with successes and
failures swapped. The gap is accuracy with true labels minus accuracy with flipped ones, and the lift is accuracy with
the memory minus accuracy with none. The memory is either fixed at k past attempts, or grows trial by trial in a loop.
So a row's `k` is positive with a fixed memory, 0 for its no-memory baseline, and None in a loop.

Read `verdicts` first: it shows the order in which the other modules are used. docs/method.md explains the statistics,
and docs/glossary.md the other terms.

From calls to numbers:
- `series` holds the calls of one model and setup, and selects and pairs them.
- `measures` gives one call a number, such as its score.
- `leaning` scores a free-text output without a right answer, by the remembered outputs that it resembles.
- `estimator` turns those numbers into a mean with a 95% interval: the gap, the lift and others.
- `betting` computes the interval for runs that stop early.

From numbers to a verdict:
- `validity` holds the checks that every result must pass.
- `nulls` holds the further checks on a result that shows no effect.
- `controls` lists the extra calls that check a test of a user's agent, and interprets their answers.
- `verdicts` combines the gap, the checks and the controls into a verdict.
- `stopping` decides when a run may stop early.

Further analyses:
- `trace` counts how often a flip changed the memory, the prompt, the answer and the score.
- `metrics` builds the table of all estimates, which reports and figures read.
- `behaviour` measures how answers relate to the memory, such as how often they repeat a past failure.
- `choice` fits a model that separates copying past outputs from reading their rewards.
- `categories` checks whether a memory gains accuracy only by favouring common answers.
- `differences` compares two runs case by case.
- `judging` estimates a lift from a sample of changed answers that the user has judged.
"""
