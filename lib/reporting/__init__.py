"""Figures, tables and the report."""

from .report import Report

__all__ = ["Report"]
