"""This package holds the functions that users call to run an experiment, such as `run`, `flip_test` and `find_memory`.

Each of them turns its arguments into one or more `Study` objects, and runs those. Read `study.py` first.

A flip test asks the same cases with true reward labels and with flipped ones. A design gives the seeds, memory sizes
and conditions of a run. A series is all the saved calls with the same model, task, prompt and settings, and a new run
continues the series that it matches. docs/glossary.md has the other terms.

- `study`: a `Study` asks one model one task under one design. `run` and `dry_run` are here.
- `flip`: `flip_test` and `flip_table` run the flip test on a user's own agent or table.
- `learn`: `learn` lets an agent fill an empty memory from feedback, and measures how fast it improves.
- `replay`: `replay` finds the answers that a memory would have changed in a log that has no right answers.
- `search_loop`: the rounds and the confirmation that both kinds of search share.
- `find_format`: `find_format` searches for a prompt format, and `load_search` reopens a saved search of either kind.
- `find_memory`: `find_memory` searches for the memory that helps most.
- `candidates`: the memories that `find_memory` tries.
- `search_history`: the history that an agent builds for `find_memory` when the user gives none.
- `vote_baseline`: how accurate a vote of past attempts is with no model at all.
- `open_questions`: six follow-up experiments on what the original study (the published one) left open.
- `question_runner`: builds and runs the studies of one open question.
- `serving`: `open_asker` lets a user's own program ask a model in the way that a test did.
"""
