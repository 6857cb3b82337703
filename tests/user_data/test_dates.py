"""A table whose dates are written as numbers is recognised as dated, so that its rows are not shuffled."""

import pandas as pd
import pytest

import lib
from lib.task import Scale
from lib.user_data.traffic import read_traffic

ROWS = 30
NUMERIC_DATES = {
    "Excel days": lambda n: 45658 + n,
    "Excel days with times": lambda n: 45658.5 + n / 4,
    "Excel with decimal commas": lambda n: f"{45658 + n},5",
    "Excel with thousands commas": lambda n: f"{45658 + n / 4:,}",
    "Excel with thousands spaces": lambda n: f"45\xa0{658 + n},5",
    "Unix seconds": lambda n: 1_735_689_600 + 3600 * n,
    "Unix milliseconds": lambda n: 1_735_689_600_000 + n,
    "YYYYMMDD": lambda n: 20250101 + n,
}


def tickets(**columns):
    """Return a table whose newest ticket comes first. Each further column is a function of the ticket's number."""
    numbers = range(ROWS - 1, -1, -1)
    extra = {name: [value(n) for n in numbers] for name, value in columns.items()}
    return pd.DataFrame({"text": [f"ticket {n}" for n in numbers], "team": ["ab"[n % 2] for n in numbers], **extra})


def read(table, time=None):
    return read_traffic(None, None, table, ("text", "team"), time, Scale())


def is_in_time_order(traffic):
    return [case.input for case in traffic.cases] == [f"ticket {n}" for n in range(ROWS)]


@pytest.mark.parametrize("time", [None, "created_at"])
@pytest.mark.parametrize("style", NUMERIC_DATES)
def test_numeric_dates_put_the_rows_in_order(style, time, tmp_path):
    tickets(created_at=NUMERIC_DATES[style]).to_csv(tmp_path / "tickets.csv", index=False)
    traffic = read(tmp_path / "tickets.csv", time)
    assert is_in_time_order(traffic)
    assert any("created_at" in note for note in traffic.about.notes)


@pytest.mark.parametrize("name", ["date", "Ticket Date", "DATE_OPENED", "createdAt", "timestamp", "created"])
def test_common_names_for_a_date_column_are_recognised(name):
    assert is_in_time_order(read(tickets(**{name: NUMERIC_DATES["Excel days"]})))


@pytest.mark.parametrize(("name", "first"), [("id", 45658), ("created_by", 45658), ("candidate", 45658), ("time", 12)])
def test_other_numbers_are_not_taken_for_dates(name, first):
    assert read(tickets(**{name: lambda n: first + n})).dates is None


def test_ordinary_dates_are_preferred_to_numeric_ones():
    table = tickets(opened=lambda n: f"2025-01-{n + 1:02}", updated_at=lambda n: 45700 - n)
    assert is_in_time_order(read(table))


def test_two_numeric_date_columns_are_shuffled_with_a_note():
    traffic = read(tickets(created_at=NUMERIC_DATES["Excel days"], closed_at=NUMERIC_DATES["Excel days"]))
    assert traffic.dates is None and any("time='created_at'" in note for note in traffic.about.notes)


def test_a_word_among_numeric_dates_is_the_cell_that_is_named():
    with pytest.raises(lib.BadInput, match="'soon' in row 30"):
        read(tickets(created_at=lambda n: 45658 + n if n else "soon"))
