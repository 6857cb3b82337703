"""A proxy that gives two prompts one stored reply is caught, and reply ids that repeat by accident are not."""

import random
import re

import pytest

import lib
from benchmarks.loopback import ROUTES, Reply, reads_labels
from tests.support.loopback_runs import ONE_SEED, SERVER, SMALL, get_replies, make_requests, open_hosted, run


def test_replies_from_a_cache_that_ignores_the_labels_fail_in_a_rerun_too(server, tmp_path):
    stored, repeated = {}, set()

    def by_meaning(n, prompt):
        first, reply = stored.setdefault(
            re.sub(r"Reward: \d", "", prompt), (prompt, reads_labels(prompt)._replace(changes={"id": f"r{n}"}))
        )
        repeated.update({prompt} - {first})
        return reply

    server.script, plan = by_meaning, lib.design(SMALL, only="fixed", sizes=[0, 4], conditions=["true", "flipped"])
    for _ in range(2):
        with pytest.raises(lib.Stopped, match="caching"):
            run(server, SERVER, plan, tmp_path, concurrency=1)
        table = lib.load(tmp_path)
        assert set(table.status[table.prompt.isin(repeated)]) == {"failed"}
    server.script = lambda n, prompt: None
    assert set(run(server, SERVER, plan, tmp_path).status) == {"ok"}


def test_a_proxys_cache_is_caught_on_the_very_first_pair_of_prompts(server):
    server.script = lambda n, prompt: Reply("Fig", changes={"id": "stored"}) if "Reward" in prompt else None
    first, second = get_replies(
        open_hosted(server, SERVER, ROUTES), make_requests(ROUTES, "Fig | Reward: 1", "Fig | Reward: 0")
    )
    assert (first.status, second.status) == ("ok", "failed")


@pytest.mark.parametrize("varied", [False, True])
@pytest.mark.parametrize(
    "reply_id",
    [lambda n: "same", lambda n: random.Random(n).randrange(1, 30), lambda n: 1 + n // 5],
    ids=["constant", "chance", "clock"],
)
def test_reply_ids_that_repeat_without_a_cache_fail_no_call(server, reply_id, varied):
    def script(n, prompt):
        return Reply(reads_labels(prompt).text if varied else "Fig", changes={"id": reply_id(n)})

    server.script = script
    assert set(run(server, SERVER, ONE_SEED, concurrency=1).status) == {"ok"}
    assert len(server.seen) <= ONE_SEED.calls + 3
