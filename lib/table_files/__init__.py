"""This package reads a user's CSV, JSON or Excel file, however it was saved, into a DataFrame whose cells are text.

A file is either read as its clean equivalent, or refused with a message that says where the problem is and how to fix
it. Read `reading` first: `read_table` there is the entry point. docs/files.md describes what is accepted.

- `reading` opens, unpacks and decodes a file, and passes it to the reader for its format.
- `delimited` reads CSV and other delimited text.
- `workbooks` reads Excel workbooks.
- `grids` finds the header in rows of cells, and builds the table. Both of those readers use it.
- `json_files` finds the list of records in a JSON or JSON Lines file.
- `records` builds the table from nested records, which come from JSON or a DataFrame.
- `cells` holds what all formats share: the text of a cell, the matching of column names, and the size limits.
"""
