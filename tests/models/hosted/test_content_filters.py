"""A prompt that a content filter blocks is saved as one refused call, and the run goes on."""

import pandas as pd
import pytest

import lib
from benchmarks.loopback import Error, Reply
from tests.support.loopback_runs import (
    GPT,
    HAIKU,
    ONE_SEED,
    SERVER,
    get_replies,
    make_requests,
    open_hosted,
    run,
)
from tests.support.teams import CASES, COLUMNS, FEW, history

BLOCKED_OUTPUT = Error(400, "Output blocked by content filtering policy")


@pytest.mark.parametrize(
    ("model", "error"),
    [
        (GPT, Error(400, details={"code": "invalid_prompt"})),
        (GPT, Error(400, details={"code": "content_policy_violation"})),
        (HAIKU, BLOCKED_OUTPUT),
        (SERVER, Error(400, details={"code": "content_filter"})),
        (SERVER, Error(400, "litellm.ContentPolicyViolationError: the request was blocked")),
        (SERVER, Error(400, "The prompt triggered the content management policy.")),
        (SERVER, Error(400, "Violated guardrail policy")),
        (SERVER, Error(400, details={"code": "data_inspection_failed"})),
        (SERVER, Error(403, details={"metadata": {"reasons": ["fraud"], "flagged_input": "my credit balance"}})),
        (SERVER, Reply("", changes={"error": {"code": 403, "message": "Blocked by a guardrail"}})),
    ],
)
def test_a_blocked_prompt_is_saved_as_one_refusal(server, model, error):
    server.script = lambda n, prompt: error if n == 1 else None
    assert run(server, model, ONE_SEED).status.value_counts().to_dict() == {"ok": ONE_SEED.calls - 1, "refused": 1}


def test_a_search_goes_on_past_a_blocked_row_and_never_asks_it_again(server, tmp_path):
    table = pd.DataFrame([(case.input, case.answer) for case in CASES], columns=["text", "team"])
    blocked = []

    def script(n, prompt):
        case = prompt.splitlines()[-1]
        if n == 60:
            blocked.append(case)
        return BLOCKED_OUTPUT if case in blocked else Reply("red")

    def search():
        return lib.find_memory(HAIKU, table=table, **COLUMNS, history=history(), memories=FEW, out=tmp_path, cap=5)

    server.script = script
    first = search()
    assert set(lib.load(tmp_path).status) == {"ok", "refused"}
    server.seen.clear()
    assert search().table.equals(first.table) and not server.seen


def test_an_error_that_quotes_a_prompt_about_moderation_is_no_refusal(server):
    server.script = lambda n, prompt: Error(400, f"Roles must alternate: {prompt}") if "policy" in prompt else None
    with pytest.raises(lib.Stopped, match="Roles must alternate"):
        get_replies(
            open_hosted(server, GPT, ("yes", "no")), make_requests(("yes", "no"), "Does this break our content policy?")
        )


def test_an_account_that_is_closed_for_its_content_still_stops_the_run(server):
    server.script = lambda n, prompt: Error(400, "This organization has been disabled under our content policy.")
    with pytest.raises(lib.Stopped, match="disabled"):
        run(server, GPT, ONE_SEED)
    assert len(server.seen) == 1
