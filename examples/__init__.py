"""Agents with a memory of their own. Run one with python -m examples.NAME."""
