"""Figures, tables and the report."""

from .comparison import compare
from .report import Report

__all__ = ["Report", "compare"]
