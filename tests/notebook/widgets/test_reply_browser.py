"""These tests check the widgets that step through prompts and replies."""

import lib
from lib import notebook
from tests.notebook.widgets.support import choose


def test_the_browser_keeps_no_memory_apart_from_no_labels_and_shows_a_second_reply():
    table = lib.run("ref:reader", "quick", readout="sample").assign(second_reply="Plum, then.")
    browser = notebook.reply_browser(table)
    for condition, size, k in (("none", "any", 8), ("no_memory", "8", 0)):
        calls = sum((table.condition == "none") & table.k.isin([k]))
        assert f"Call 1 of {calls}:" in choose(browser, condition=condition, size=size).describe_call()
    assert "Plum, then." in browser.describe_call()


def test_the_browser_filters_calls_and_describes_their_outcomes():
    table = lib.run("ref:reader", "quick", readout="sample")
    browser = choose(notebook.reply_browser(table), condition="flipped", size="8", outcome="wrong", number=2)
    wrong = table[(table.condition == "flipped") & table.k.isin([8]) & (table.score == 0)]
    assert f"Call 2 of {len(wrong)}" in browser.describe_call() and wrong.prompt.iloc[1] in browser.describe_call()
    assert f"It answered {wrong.answer.iloc[1]}, which is wrong." in browser.describe_call()
    assert "No call" in choose(browser, outcome="refused").describe_call()
    browser = notebook.reply_browser(table.assign(status="refused", answer=None))
    assert (
        "refused to answer" in choose(browser, outcome="wrong").describe_call()
        and "None" not in browser.describe_call()
    )
