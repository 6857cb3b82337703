"""Data, planted agents and helpers that several tests share."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
