"""These tests check that messages name widgets or Python keywords, and never command-line flags."""

import re

import pytest

from benchmarks.loopback import Reply
from lib import notebook
from tests.notebook.widgets.support import choose, names_widget, run_sweep, text_of
from tests.support import ROOT


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Override it (--override no-memory).", 'Override it (override="no-memory").'),
        ("Ask again (--ask-again). --override pilot goes on.", 'Ask again (ask_again=True). override="pilot" goes on.'),
        ("Give --base-url http://localhost:8000/v1.", 'Give base_url="http://localhost:8000/v1".'),
        ("Give --price IN,OUT (or 0,0), or lower --timeout.", "Give price=(IN,OUT) (or 0,0), or lower timeout=."),
        ("Choose --set a=1 --set b=4bit (3 GB)", 'Choose settings={"a": "1", "b": "4bit"} (3 GB)'),
        ("Start vLLM with --max-logprobs 500.", "Start vLLM with --max-logprobs 500."),
    ],
)
def test_a_flag_with_no_widget_becomes_its_keyword(message, in_python):
    assert notebook.without_flags(message) == in_python


def test_messages_name_widgets_and_leave_other_text_alone():
    panel, _ = run_sweep(seeds=1)
    assert names_widget(text_of(choose(panel, other="server:mine")), panel, "base_url")
    assert names_widget(text_of(choose(panel, other="openai:unlisted")), panel, "price")
    assert names_widget(text_of(choose(panel, settings='{"timeout": 300}')), panel, "timeout")
    assert panel.reword("Try --set reply_start=Route:") == 'Try “Model settings” {"reply_start": "Route:"}'
    assert (
        panel.reword("With size=, not --else, a--size or size=3.")
        == "With “Memory size”, not --else, a--size or size=3."
    )


def test_a_failed_pilot_advises_only_what_the_screen_offers(server, capsys):
    server.script = lambda n, prompt: Reply("Hm, hard to say.", "length")
    run_sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=2)
    told = capsys.readouterr().err
    assert "Hm, hard to say." in told and "token" in told
    assert "template" not in told and "--" not in told


def test_every_flag_that_a_run_can_advise_has_a_widget():
    panel, _ = run_sweep(seeds=1)
    code = "".join(p.read_text("utf-8") for d in ("models", "running") for p in ROOT.glob(f"lib/{d}/**/*.py"))
    code = re.sub(r'"Or .*', "", code)  # Such a sentence is left out if its flag has no widget.
    flags = set(re.findall(r"(?<=[ (])--[a-z-]+", code)) - {"--set", "--override"}
    flags.discard("--max-logprobs")  # This is a flag of vLLM, which the user gives to their server.
    assert "--timeout" in flags and [flag for flag in flags if "--" in panel.reword(flag)] == []
