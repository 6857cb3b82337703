"""Replies that are held to a list of names."""

import json

import pytest

from benchmarks.loopback import Error, Reply, schema_of
from tests.support.loopback_runs import GPT, HAIKU, MODELS, NAMES_77, SERVER, asking, loopback, opened, replies  # noqa: F401

NAMES = (*NAMES_77, 'le "café" \\ 退款', "Co", "CO")


def held(server, spec, *prompts, **options):
    return replies(opened(server, spec, NAMES, **options), asking(NAMES, *prompts, names_only=True))


@pytest.mark.parametrize("spec", MODELS)
def test_a_held_reply_is_the_plain_name_and_has_room(server, spec):
    server.script = lambda n, prompt: Reply(prompt)
    assert [(reply.status, reply.output) for reply in held(server, spec, *NAMES[-4:])] == [
        ("ok", n) for n in NAMES[-4:]
    ]
    body = server.seen[-1].body
    assert (
        schema_of(body)["properties"]["answer"]["enum"] == list(NAMES) and not schema_of(body)["additionalProperties"]
    )
    assert (body.get("max_tokens") or body["max_output_tokens"]) > max(len(json.dumps({"answer": n})) for n in NAMES)


@pytest.mark.parametrize("spec", MODELS)
def test_a_first_reply_is_free_and_has_room_for_two_characters_a_token(server, spec):
    replies(opened(server, spec, NAMES_77), asking(NAMES_77))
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
def test_only_a_name_is_decoded(server, reply, status, output):
    server.holds, server.script = False, lambda n, prompt: reply
    (got,) = held(server, SERVER)
    assert (got.status, got.output) == (status, output or reply.text)


@pytest.mark.parametrize("spec", MODELS)
@pytest.mark.parametrize(("error", "tries"), [(Error(400, "too complex"), 1), (Error(500, "bad grammar"), 6)])
def test_a_rejected_schema_is_given_up_for_good(server, spec, error, tries):
    server.script = lambda n, prompt: error if schema_of(server.seen[n - 1].body) else Reply("Co")
    assert [reply.output for reply in held(server, spec, "a", "b", "c")] == ["Co"] * 3
    assert len(server.seen) == 3 + tries and ("top_k" in server.seen[-1].body) == (spec == SERVER)


def test_the_schema_joins_the_users_settings_and_replaces_a_begun_reply(server):
    held(server, HAIKU, settings={"output_config": {"effort": "low"}})
    held(server, GPT, settings={"text": {"verbosity": "low"}})
    held(server, SERVER, settings={"reply_start": "It is"})
    claude, gpt, served = (seen.body for seen in server.seen)
    assert claude["output_config"]["effort"] == gpt["text"]["verbosity"] == "low"
    assert served["messages"][-1]["role"] == "user" and "continue_final_message" not in served
