"""These tests add, rate, forget and reopen at random, and compare the store with a plain list after each step."""

import math
from collections import Counter
from contextlib import ExitStack
from itertools import product
from random import Random

import numpy as np
import pytest
from scipy.sparse import csr_array

import lib
from lib import Attempt, Memory
from lib.memory import KEEP, PICK, USE

WORDS = ["bill", "card", "parcel", "late", "login", "reset", "refund", "broken", "twice"]
ANSWERS = ["billing", 7, "7", ("a", 1)]
# Each pair is a scale's options, and the grade from 0 to 1 of each of its rewards.
SCALES = [
    ({"scale": (0, 1)}, {0: 0, 1: 1, 0.5: 0.5}),
    ({"scale": (5, 1)}, {5: 0, 4: 0.25, 2: 0.75, 1: 1}),
    ({"scale": ("fail", "pass"), "rewards": {"good": 0.75}}, {"fail": 0, "pass": 1, "good": 0.75}),
]


def dense(texts):
    return np.array([np.random.default_rng(list(text.encode())).normal(size=24) for text in texts])


def sparse(texts):
    return csr_array(np.maximum(dense(texts), 0))


def similarity(embed, asked, text, texts):
    if embed:
        one, other = np.maximum(dense([asked, text]), 0) if embed is sparse else dense([asked, text])
        return one @ other / math.sqrt((one @ one) * (other @ other))
    texts_with_word = Counter(word for each in texts for word in each.split())
    rarity = {word: math.log((len(texts) + 1) / (texts_with_word[word] + 0.5)) for word in asked.split()}
    return sum(rarity.get(word, 0) for word in text.split()) / sum(rarity.values())  # all texts are equally long


def kept(memory, rows, grades):
    keeps = {
        "rated": lambda reward: reward is not None,
        "successes": lambda reward: reward is not None and grades[reward] > 0.5,
        "nothing": lambda reward: False,
    }.get(memory.keep, lambda reward: True)
    return [row | {"reward": None} if memory.keep == "unlabelled" else row for row in rows if keeps(row["reward"])]


def check_picks(memory, picked, rows, asked):
    assert len(picked) == min(memory.size, len(rows)) and all(row in rows for row in picked)
    if memory.pick == "recent":
        assert picked == rows[-memory.size :]
    if memory.pick == "similar":
        texts = [row["input"] for row in rows]
        best = sorted(similarity(memory.embed, asked, text, texts) for text in texts)[-memory.size :]
        assert [similarity(memory.embed, asked, row["input"], texts) for row in picked] == pytest.approx(best, abs=2e-5)
        for text in {row["input"] for row in picked}:  # among equals, the newest
            same = [row for row in picked if row["input"] == text]
            assert same == [row for row in rows if row["input"] == text][-len(same) :]


@pytest.mark.parametrize("on_disk", [True, False])
@pytest.mark.parametrize(("keep", "pick", "use", "embed"), list(product(KEEP, PICK, USE, [None, dense, sparse])))
def test_a_store_agrees_with_a_plain_list(keep, pick, use, embed, on_disk, tmp_path):
    rng, path = Random(f"{keep} {pick} {use} {embed and embed.__name__}"), tmp_path / "memory.db"
    memory, (options, grades) = Memory(keep, pick, rng.randint(1, 5), embed, use=use), rng.choice(SCALES)
    options = options | {"choices": rng.choice([(), ANSWERS])}
    rewards, texts = [None, *grades], [" ".join(rng.sample(WORDS, 3)) for _ in range(9)]

    def new_row(serial):
        row = {"input": rng.choice(texts), "output": rng.choice(ANSWERS), "reward": rng.choice(rewards)}
        return row | {"user": rng.choice("abcdef"), "serial": serial}

    rows = {id: new_row(id) for id in range(1, rng.randint(1, 8))}
    last_id = len(rows)
    with ExitStack() as stack:
        first = memory.store([Attempt(**row) for row in rows.values()], **options, path=path if on_disk else None)
        stores = [stack.enter_context(first), stack.enter_context(lib.open_store(path, embed)) if on_disk else first]
        for _ in range(30):
            step, store, id = rng.random(), rng.choice(stores), rng.randint(1, last_id + 1)
            if step < 0.45:
                last_id += 1
                rows[last_id] = new_row(last_id)
                assert store.add(Attempt(**rows[last_id])) == last_id
            elif step < 0.7 and id in rows:
                rows[id]["reward"] = rng.choice(rewards)
                store.rate(id, rows[id]["reward"])
            elif step < 0.7:
                with pytest.raises(lib.BadInput):
                    store.rate(id, None)
            elif step < 0.8:
                assert store.forget(id) == (rows.pop(id, None) is not None)
            elif step < 0.87:
                user, before = rng.choice("abcdef"), len(rows)
                rows = {id: row for id, row in rows.items() if row["user"] != user}
                assert store.forget(user=user) == before - len(rows)
            elif on_disk:
                store.close()
                stores[stores.index(store)] = stack.enter_context(lib.open_store(path, embed))

            store, asked, answer = rng.choice(stores), rng.choice(texts), rng.choice(ANSWERS)
            expected = kept(memory, rows.values(), grades)
            picked = [vars(attempt) for attempt in store.select(asked).attempts]
            assert [vars(attempt) for attempt in store.attempts] == expected
            check_picks(memory, picked, [r for r in expected if use == "prompt" or r["reward"] is not None], asked)
            # A new store with the same rows must agree, even on random picks: old ratings and rows leave no trace.
            fresh = memory.store([Attempt(**row) for row in rows.values()], **options)
            assert picked == [vars(attempt) for attempt in fresh.select(asked).attempts]
            assert store.decide(asked, answer) == fresh.decide(asked, answer)
            assert store.prompt(asked).messages == fresh.prompt(asked).messages
