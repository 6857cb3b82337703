"""This package lets a user's own agent, a Python function of an input and a memory, be tested like any model.

- `function` has the `Model` that calls the agent. Read it first.
- `stores` builds the stores of an agent that keeps its own memory through `new_memory()` and `remember()`.
- `calling` calls any of the user's functions, whether it is plain, async or streaming.
"""
