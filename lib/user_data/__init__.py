"""This package turns a user's cases, history, labelled table or log into a task and a design that a study can run.

A task supplies each seed's cases and past attempts. A design says how many seeds, memory sizes and conditions are run.
A flip test asks the same cases with true and with flipped reward labels in the memory. That memory is either fixed in
advance, or built in a loop from the agent's own graded answers. docs/glossary.md has the other terms.

Read `setups` first: it shows how the other modules are combined for a flip test. `table_files` reads the files.

Reading the data:
- `logs` reads a log of inputs, outputs and rewards as a list of attempts.
- `rewards` turns rewards such as "pass" or "80%" into numbers, and finds their scale.
- `history` converts a user's attempts to the entries that tasks use, and writes rewards back as they were spelled.
- `categories` merges different spellings of the same category.
- `dates` finds and reads the column that puts a table's rows in time order.
- `leaks` finds parts of past attempts whose words reveal the reward.
- `traffic` reads the cases for the studies `learn` and `find_memory`, with their repeats and dates.

Building a test from it:
- `setups` builds the task and the design of a flip test.
- `plans` chooses the number of seeds, cases and trials that the amount of data allows.
- `cases` holds the two tasks for a user's own cases: one with a given history, and one as a loop.
- `labelled` reads a table of texts and categories, and holds the task for it.
- `allocation` assigns cases to seeds, so that seeds share as few as possible.
- `splitting` splits cases for `find_memory` into those to search on and those to confirm on.
"""
