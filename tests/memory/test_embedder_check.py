"""These tests check that a store's file can be used only with the embedder that made it."""

import dataclasses

import numpy as np
import pytest

import lib
from lib import Attempt, Memory
from tests.memory.helpers import PAST, letters, sparse_letters


def backwards(texts):
    return [row[::-1] for row in letters(texts)]


@pytest.mark.parametrize("past", [PAST, []])
@pytest.mark.parametrize("other", [None, backwards, sparse_letters, lambda texts: np.ones((len(texts), 3))])
def test_another_embedder_is_refused(past, other, path):
    def noisy(texts):
        return np.array(letters(texts)) * 3 + np.random.default_rng(0).normal(0, 0.005, (len(texts), 26))

    Memory(embed=letters).store(past, path=path).close()
    with pytest.raises(lib.BadInput, match="embed"):
        lib.open_store(path, other)
    with lib.open_store(path, noisy) as store:
        assert store.attempts == past


def test_embed_is_needed_only_if_the_store_uses_an_embedding_function(path, tmp_path):
    Memory().store(PAST, path=path).close()
    with pytest.raises(lib.BadInput, match="without embed"):
        lib.open_store(path, letters)
    Memory(pick="recent", embed=letters).store(PAST, path=tmp_path / "recent.db").close()
    with lib.open_store(tmp_path / "recent.db") as store:
        assert store.recall("a") == PAST


def test_opening_embeds_only_a_few_texts_that_are_still_held(path):
    table, asked = {f"text {n}": [n, 1, n % 7] for n in range(200)}, []

    def look_up(texts):
        asked.extend(texts)
        return [table[text] for text in texts]

    with Memory(embed=look_up).store([Attempt(text, "x") for text in table], path=path) as store:
        store.forget(1)
    del table["text 0"], asked[:]
    lib.open_store(path, look_up).close()
    assert 0 < len(asked) <= 8


def test_two_embedders_never_mix_in_a_file_that_began_empty(path):
    def one(texts):
        return [{"a": [1, 0], "b": [0, 1]}[text] for text in texts]

    def other(texts):
        return [row[::-1] for row in one(texts)]

    with Memory(embed=one).store(path=path) as store, lib.open_store(path, other) as stranger:
        store.add(Attempt("a", "x"))
        for use in (lambda: stranger.recall("a"), lambda: stranger.add(Attempt("b", "y"))):
            with pytest.raises(lib.BadInput, match="other vectors"):
                use()
        assert len(store.attempts) == 1


def test_an_embedders_key_is_neither_saved_nor_shown(path):
    @dataclasses.dataclass
    class Service:
        key: str

        def __call__(self, texts):
            if self.key.endswith("old"):
                raise PermissionError(f"{self.key} has expired")
            return letters(texts)

    Memory(embed=Service("sk-hush")).store(PAST, path=path).close()
    with pytest.raises(lib.BadInput, match="PermissionError") as caught:
        lib.open_store(path, Service("sk-hush-old"))
    assert b"hush" not in path.read_bytes() and "hush" not in str(caught.value) and caught.value.__suppress_context__
