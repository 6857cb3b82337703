"""This package defines the records that the other packages pass to each other. Read its modules in this order.

- `designs` says how many seeds, memory sizes, conditions and cases a run has.
- `calls` defines a request to a model, its reply, the saved call, and the hashes by which a saved call is found.
- `rows` defines a row of the results table, and what a row knows about the runs that made it.
"""
