"""These helpers run small flip tests, and read what a report shows."""

import re
from dataclasses import replace
from html import unescape

import lib
from tests.support.tickets import HISTORY, TOPICS, make_cases, same

PAIR = ["true", "flipped"]
LIST_STORE = {"new_memory": list, "remember": list.append}


def flip(agent, cases=None, **options):
    """Run a flip test on made-up tickets, with only true and flipped labels unless `conditions` is given."""
    options = {"grade": same, "history": HISTORY, "conditions": ["true"], **options}
    return lib.flip_test(agent, cases or make_cases(72), **options)


def routing_report(model, **design):
    return lib.Report(lib.run(model, lib.design("quick", **design)))


def with_notes(table, *notes):
    """Return the results of one run as if it had been saved with these notes on its data."""
    info = table["info"].iloc[0]
    return table.assign(info=replace(info, about=replace(info.about, notes=notes)))


def always_right(ticket, memory):
    return TOPICS[ticket.split()[0]]


def one_line(text):
    return " ".join(text.split())


def page_text(html):
    """Return all the words of a page, including those that are folded away."""
    html = re.sub(r"<style>.*?</style>", "", html, flags=re.S)
    return one_line(unescape(re.sub(r"<[^>]*>", " ", html)))


def unfolded_text(html):
    """Return the words that a page shows before anything is clicked."""
    return page_text(re.sub(r"</summary>.*?</details>", "", html, flags=re.S))


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
