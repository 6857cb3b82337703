"""These helpers run the tiny test models, either on the routing task or on single requests."""

from collections import deque
from pathlib import Path

import pytest

import lib
from lib.models import open_model
from lib.routing import ROUTES
from lib.schema.calls import Request
from tests.tiny_models import CHATML

SMALL = lib.design("quick", seeds=2, orders=2, loop_seeds=2, trials=4)
NO_GUARDS = ["pilot", "no-memory"]
NAMES = ("card", "card_arrival", "cash", "top up", "a|b", "X")
DATED = "Today is {{ strftime_now('%d %B %Y') }}." + CHATML


def run(model, design=SMALL, **options):
    """Run the routing task with one spelling of each answer, which is what `PlainForwardPass.constrained` computes."""
    if isinstance(model, Path | str) and options.get("readout") != "sample":
        options["settings"] = {"spellings": "one", "reply_start": ""} | options.get("settings", {})
    return lib.run(f"hf:{model}" if isinstance(model, Path) else model, design, override=NO_GUARDS, **options)


def assert_matches_plain_pass(table, plain, choices=ROUTES[:4], tolerance=2e-5):
    for row in table.itertuples():
        assert row.probs == pytest.approx(plain.constrained(row, choices), abs=tolerance)


def make_request(choices=NAMES, prompt="Order: 7 | Route:", **parts):
    return Request(None, (), choices, "key", system="Guess.", prompt=prompt, **parts)


def open_local(folder, readout="exact", **settings):
    return open_model(f"hf:{folder}", NAMES, readout, settings={"reply_start": ""} | settings)


def get_replies(model, *requests):
    model.prepare(requests)
    answered = dict(model.answer(deque(requests), None))
    return [answered[each] for each in requests]
