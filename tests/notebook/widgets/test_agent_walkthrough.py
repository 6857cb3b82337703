"""These tests check that notebook 7's example agents get the verdicts that its text describes."""

import lib
from tests.notebook.widgets.support import OpenedNotebook


def test_the_example_agents_get_the_verdicts_in_the_text(capsys):
    opened = OpenedNotebook(7, "def grade", "def learner", "dry_run", "before = ", "after = ", "old = ", "cached")
    assert "remember()" in capsys.readouterr().out
    assert (opened["before"].verdict, opened["after"].verdict) == ("reads_labels", "negligible")
    assert opened["broken"].verdict == "memory_unused" and opened["old"].lift.low > 0
    shares = opened["after"].trace.set_index("stage").share
    assert (shares["memory"], shares["answer"]) == (100, 0) and lib.compare(opened["new"], opened["old"]).gap.high < 0


def test_the_cache_cell_takes_an_async_agent():
    opened = OpenedNotebook(7, "def grade", "def learner", "dry_run")
    opened.run("plain = learner\nasync def learner(ticket, store):\n    return plain(ticket, store)")
    assert opened.run_cells("def cached")["broken"].verdict == "memory_unused"
