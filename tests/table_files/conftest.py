"""Fixtures that write a file for a test to read."""

import openpyxl
import pytest


@pytest.fixture
def save(tmp_path):
    """Give a function that writes text or bytes to a file, and returns its path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    """Give a function that writes a workbook with these sheets, and returns its path."""

    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            page = book.create_sheet(name)
            for row in rows:
                page.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return workbook
