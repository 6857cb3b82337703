"""This package saves results on disk, and reads them back as a table. Read `results_folder` first.

A *call* is one request to a model, with its reply. A *run* makes many calls, and its *header* records its settings. Its
*design* gives its seeds, memory sizes and conditions. Runs with the same model, task, prompt and settings add to one
*series*. A *search* compares several memories or prompt formats, each in a series of its own.

- `results_folder` lays out a folder of results, locks it and reads it.
- `writer` appends calls and spending to a folder.
- `lines` converts calls and headers to and from the JSON lines of a file.
- `table` turns saved calls into the results table, with one row for each call.
- `manifest` holds what a search saves beside its calls.
- `migration` reads the older format that releases up to 0.3 wrote.
- `archive` packs a folder into a zip file, and unpacks one.
- `published` reads the reply files of the original study.

docs/results-format.md describes the files and the table.
"""
