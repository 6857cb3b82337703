"""The second ask restricts a reply to the allowed names with a JSON schema, where the service supports that."""

import json

import pytest

from benchmarks.loopback import Error, Reply, schema_of
from tests.support.loopback_runs import (
    GPT,
    HAIKU,
    MODELS,
    NAMES_77,
    SERVER,
    get_replies,
    make_requests,
    open_hosted,
)

NAMES = (*NAMES_77, 'le "café" \\ 退款', "Co", "CO")


def ask_for_name(server, spec, *prompts, **options):
    return get_replies(
        open_hosted(server, spec, NAMES, **options), make_requests(NAMES, *prompts, constrain_to_choices=True)
    )


@pytest.mark.parametrize("spec", MODELS)
def test_a_json_reply_has_enough_tokens_and_is_decoded_to_the_plain_name(server, spec):
    server.script = lambda n, prompt: Reply(prompt)
    assert [(reply.status, reply.output) for reply in ask_for_name(server, spec, *NAMES[-4:])] == [
        ("ok", n) for n in NAMES[-4:]
    ]
    body = server.seen[-1].body
    assert (
        schema_of(body)["properties"]["answer"]["enum"] == list(NAMES) and not schema_of(body)["additionalProperties"]
    )
    assert (body.get("max_tokens") or body["max_output_tokens"]) > max(len(json.dumps({"answer": n})) for n in NAMES)


@pytest.mark.parametrize("spec", MODELS)
def test_a_first_reply_has_no_schema_and_enough_tokens_for_the_longest_name(server, spec):
    get_replies(open_hosted(server, spec, NAMES_77), make_requests(NAMES_77))
    body = server.seen[-1].body
    assert not schema_of(body) and (body.get("max_tokens") or body["max_output_tokens"]) > max(map(len, NAMES_77)) / 2


@pytest.mark.parametrize(
    ("reply", "status", "output"),
    [
        (Reply('{"answer": "Top_Up_Failed"}'), "ok", "top_up_failed"),
        (Reply('<think>Hm.</think>\n```json\n{\n "answer": "Co"\n}\n```'), "ok", "Co"),
        (Reply('{"answer": "Co"\n\n\n', "length"), "ok", "Co"),
        (Reply('{"answer": "Co', "length"), "cut_off", None),
        (Reply('{"answer": "co"}'), "ok", None),
        (Reply('{"answer": "none of them"}'), "ok", None),
        (Reply("Surely it is Co."), "ok", None),
    ],
)
def test_only_json_that_holds_an_allowed_name_is_decoded(server, reply, status, output):
    server.obeys_schema, server.script = False, lambda n, prompt: reply
    (got,) = ask_for_name(server, SERVER)
    assert (got.status, got.output) == (status, output or reply.text)


@pytest.mark.parametrize("spec", MODELS)
@pytest.mark.parametrize(("error", "tries"), [(Error(400, "too complex"), 1), (Error(500, "bad grammar"), 6)])
def test_once_a_schema_is_rejected_no_later_request_has_one(server, spec, error, tries):
    server.script = lambda n, prompt: error if schema_of(server.seen[n - 1].body) else Reply("Co")
    assert [reply.output for reply in ask_for_name(server, spec, "a", "b", "c")] == ["Co"] * 3
    assert len(server.seen) == 3 + tries and ("top_k" in server.seen[-1].body) == (spec == SERVER)


def test_the_schema_is_added_to_the_users_settings_and_replaces_a_prefill(server):
    ask_for_name(server, HAIKU, settings={"output_config": {"effort": "low"}})
    ask_for_name(server, GPT, settings={"text": {"verbosity": "low"}})
    ask_for_name(server, SERVER, settings={"reply_start": "It is"})
    claude, gpt, served = (seen.body for seen in server.seen)
    assert claude["output_config"]["effort"] == gpt["text"]["verbosity"] == "low"
    assert served["messages"][-1]["role"] == "user" and "continue_final_message" not in served
