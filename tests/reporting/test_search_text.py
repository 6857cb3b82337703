"""What a search prints opens with its finding, and says what to do next. Here the wording is what is tested."""

import html
import re
from random import Random

import pytest

import lib
from lib import Memory
from tests.support.results import one_line
from tests.support.teams import (
    TEAMS,
    Counted,
    copier,
    find,
    reader,
    spoiled,
)


def test_an_agent_that_never_sees_its_memory_is_told_so():
    assert "changed no answer" in one_line(find(lambda ticket, memory: copier(ticket, [])))


def interrupted_search(folder):
    with pytest.raises(KeyboardInterrupt):
        find(Counted(copier, breaks_at=180), out=folder, version=1)
    return lib.load_search(folder)


def fails_on_fresh_cases():
    fresh = set(find(copier).confirmed.input)

    def agent(ticket, memory):
        if memory and ticket in fresh and ticket.endswith("7"):
            raise KeyError(ticket)
        return copier(ticket, memory)

    return find(agent)


@pytest.mark.parametrize(
    ("search_in", "finding", "opening"),
    [
        (
            lambda _: find(copier),
            "better",
            "The search found a better memory than the default: with the 8 most similar",
        ),
        (lambda _: find(reader), "default", "The default memory already works"),
        (lambda _: find(spoiled), "none", "None of the memories helps spoiled (Python function)"),
        (lambda _: find(lambda t, m: Random(f"{t}{m}").choice(TEAMS)), "inconclusive", "The search can't yet tell"),
        (lambda _: fails_on_fresh_cases(), None, "The memory search for agent (Python function) has no finding"),
        (interrupted_search, None, "The memory search for Counted (Python function) isn't finished"),
    ],
    ids=["better", "default", "none", "inconclusive", "invalid", "unfinished"],
)
def test_a_memory_search_opens_with_its_finding_and_ends_with_the_candidates(search_in, finding, opening, tmp_path):
    search = search_in(tmp_path)
    assert search.finding == finding
    for shown in (one_line(search), html.unescape(re.sub(r"<[^>]*>", "", search._repr_html_()))):
        summary, _, details = shown.partition("Details")
        assert summary.startswith(opening) and "What to do next" in summary
        assert "the latest attempt" in details and "Memory(" not in details
        assert ("open_store" in summary) == (finding in ("better", "default"))
    assert ("so it hurts" in one_line(search)) == (finding == "none")


def test_a_winner_that_does_clearly_worse_on_fresh_cases_is_said_to_be_behind():
    fresh = set(find(copier).confirmed.input)

    def agent(ticket, memory):  # the small memory is best in the search, and the default on the fresh cases
        is_right = len(memory) == (8 if ticket in fresh else 1)
        return TEAMS[int(ticket.split()[1]) % 4] if is_right else "nobody"

    search = find(agent, memories=[Memory(size=1)])
    assert (search.finding, search.winner) == ("default", Memory(size=1))
    assert "The winner is behind the default" in one_line(search)


@pytest.mark.parametrize(
    ("model", "seeds", "opening"),
    [
        ("ref:reader", 8, "The default format already works: ref:reader (simulated)"),
        ("ref:copier", 8, "No format helps: ref:copier (simulated)"),
        ("ref:copier", 4, "The search can't tell which format suits ref:copier (simulated)"),
    ],
)
def test_a_format_search_opens_with_no_more_than_its_seeds_can_show(model, seeds, opening):
    assert one_line(lib.find_format(model, formats=["words"], seeds=seeds)).startswith(opening)
