"""Reads a user's CSV, JSON or Excel file, however it was saved, into a table of text."""
