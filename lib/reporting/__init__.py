"""This package turns results into what people read: sentences, tables, figures and exports.

A flip test asks the same cases with true and with flipped reward labels in the memory. Its gap is the difference in
accuracy between the two, and its lift is the gain over having no memory. What a report calls a run is a `Series` in
code, and a place is one memory size or one range of the agent loop's trials.

`analysis` decides a `Judgement` for each place. This package words it as a `Verdict`, gathers a run's verdicts in
`RunFindings`, and presents those as a `Report`. Read `report` first, and then `findings` and `sentences`.

The report of a flip test:

- `report` holds `Report`, which judges a table of results and presents it as text, JSON or HTML.
- `findings` gathers all that is said about one run, and puts it in reading order.
- `sentences` puts a verdict into words, and `caveats` adds its warnings, next steps and limits.
- `diagnosis` finds where the feedback is lost, and `advice` says which memory to use.
- `notes` writes the notes on a run, and `own_conditions` the results of the user's own conditions.
- `tables` makes the tables, and `pages` makes HTML from the template report.html.
- `comparison` compares two runs, and saves a baseline to compare with later.

The words that they share:

- `terms` names and defines the conditions and the measures.
- `names` names runs, `memory_words` describes a `Memory`, and `phrases` writes numbers and places.

The export:

- `export` assembles an export, `selection` says what it shows, and `folder` writes it safely.
- `figures` draws the figures, and `saved_figures` saves them.
- `methods` writes a paper's methods, with the help of `run_names` and `citations`.
- `paper`, `latex_tables` and `latex_text` write LaTeX, and `table_text` writes CSV and Markdown.

The results of the other studies:

- `format_search` and `memory_search` present a search, and `search` holds what they share.
- `memory_confirmation` decides a memory search's finding, and `shipping` exports the memory that a search found.
- `replay` presents the replay of a log, and `sheet` lets a person judge the answers that changed.
- `result_text` lays out each of these results as text and as HTML.
"""

from .comparison import compare
from .report import Report

__all__ = ["Report", "compare"]
