"""These tests check that every kind of embedder gives the cosines of its own vectors, and that bad ones are refused."""

import dataclasses
import logging
import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from scipy import sparse
from sentence_transformers import SentenceTransformer

import lib
from lib import Attempt, Memory
from lib.memory.embedding import Embedder, same_signature

WORDS = ["bill", "parcel", "login", "hello", "late"]
TEXTS = ["bill bill late", "parcel late", "login", ""]
PAST = [Attempt(text, n) for n, text in enumerate(TEXTS)]


def counts(texts):
    return np.array([[text.count(word) for word in WORDS] for text in texts], float)


@dataclasses.dataclass
class WordCounter:
    """An embedder that is a callable object. As a dataclass, it can't be hashed."""

    words: list

    def __call__(self, texts):
        return counts(texts).tolist()

    def encode(self, texts):
        return counts(texts)


def with_repeated_cells(texts):
    cells = [(row, WORDS.index(word)) for row, text in enumerate(texts) for word in text.split()]
    starts = np.cumsum([0, *(len(text.split()) for text in texts)])
    return sparse.csr_array((np.ones(len(cells)), [column for _, column in cells], starts), (len(texts), len(WORDS)))


EMBEDDERS = {
    "object": WordCounter(WORDS),
    "method": WordCounter(WORDS).encode,
    "generator": lambda texts: (row for row in counts(texts)),
    "large numbers": lambda texts: counts(texts) * 1e30,
    "sparse matrix": lambda texts: sparse.csc_matrix(counts(texts)),
    "sparse rows": lambda texts: [sparse.csr_matrix(row) for row in counts(texts)],
    "repeated cells": with_repeated_cells,
    "tensor": lambda texts: torch.tensor(counts(texts), dtype=torch.bfloat16, requires_grad=True),
    "tensors": lambda texts: list(torch.tensor(counts(texts), requires_grad=True)),
    "sparse tensor": lambda texts: torch.tensor(counts(texts)).to_sparse(),
}


@pytest.mark.parametrize("name", EMBEDDERS)
def test_any_kind_of_embedder_gives_the_cosines(name, tmp_path):
    Memory(embed=EMBEDDERS[name]).store(PAST, path=tmp_path / "m.db").close()
    with lib.open_store(tmp_path / "m.db", EMBEDDERS[name]) as reopened:
        for store in (reopened, Memory(embed=EMBEDDERS[name]).store(PAST)):
            assert store.likeness("late parcel") / 1e5 == pytest.approx([1 / 10**0.5, 1, 0, 0], abs=1e-5)
    rows = Embedder(EMBEDDERS[name])(["login", "bill"])
    assert (rows.toarray() if sparse.issparse(rows) else rows).tolist() == counts(["login", "bill"]).tolist()


def test_a_wide_sparse_matrix_stays_sparse(tmp_path):
    def wide(texts, step=2**36):
        cells = sparse.coo_array(counts(texts))
        return sparse.coo_array((cells.data, (cells.row, cells.col.astype(np.int64) * step)), (len(texts), 2**40))

    with Memory(size=1, embed=wide).store(PAST, path=tmp_path / "m.db") as store:
        assert store.recall("parcel") == [PAST[1]]
    one, other = Embedder(wide).signature(TEXTS), Embedder(partial(wide, step=3)).signature(TEXTS)
    assert same_signature(one, Embedder(wide).signature(TEXTS)) and not same_signature(one, other)


@pytest.mark.parametrize(
    "result",
    [None, "sk-hush", [["sk-hush"]], [1.0], [[]], [[1.0], [2.0]], [[np.nan] * 5], [[1.0, 2.0]], {"a": "sk-hush"}],
)
def test_a_result_that_is_no_vector_is_refused_and_not_quoted(result, tmp_path):
    memory = Memory(embed=lambda texts: result if texts == ["odd"] else counts(texts))
    for store in (memory.store(PAST), memory.store(PAST, path=tmp_path / "m.db")):
        with store:
            with pytest.raises(lib.BadInput, match="embed must") as caught:
                store.add(Attempt("odd", "x"))
            assert store.attempts == PAST and "hush" not in str(caught.value)


def test_equal_texts_tie_exactly_so_the_newest_is_recalled():
    def embed(texts):
        return [np.random.default_rng(list(text.encode())).normal(size=384) for text in texts]

    store = Memory(size=1, embed=embed).store([Attempt("same", n) for n in range(7)])
    assert {store.recall(f"case {n}")[0].output for n in range(5000)} == {6}


def test_a_file_stores_memory_use_stays_bounded_over_many_recalls(tmp_path):
    with Memory(embed=lambda texts: np.ones((len(texts), 1000))).store(PAST, path=tmp_path / "m.db") as store:
        tracemalloc.start()
        for n in range(3000):
            store.recall(f"case {n}")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 6e6  # their vectors are 12 MB


def save_model(folder, seed):
    vocabulary = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "你"])}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=12).save_pretrained(folder)
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def model_name(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("encoder"), 0)


@pytest.mark.parametrize("form", ["name", "model", "encode", "partial"])
def test_a_sentence_model_reads_all_of_a_long_text_and_draws_no_bar(form, model_name, caplog, capsys):
    model = SentenceTransformer(model_name)
    forms = {"name": model_name, "model": model, "encode": model.encode, "partial": partial(model.encode, batch_size=2)}
    embedder = Embedder(forms[form])
    assert embedder(TEXTS) == pytest.approx(model.encode(TEXTS, normalize_embeddings=True), abs=1e-5)
    capsys.readouterr()
    caplog.set_level(logging.INFO, "sentence_transformers")
    for filler in ("hello ", "你"):
        texts = [filler * n + " bill " + filler * (45 - n) for n in range(46)]
        changes = embedder(texts) - embedder([text.replace("bill", "late") for text in texts])
        assert np.linalg.norm(changes, axis=1).min() > 1e-3
    assert capsys.readouterr().err == ""


def test_a_named_model_that_has_changed_is_refused(tmp_path):
    name = save_model(tmp_path / "encoder", 0)
    Memory(size=1, embed=name).store(PAST, path=tmp_path / "m.db").close()
    with lib.open_store(tmp_path / "m.db") as store:
        assert store.recall("login") == [PAST[2]]
    save_model(name, 1)
    lib.memory.sentence_models._load_model.cache_clear()
    with lib.open_store(tmp_path / "m.db") as store, pytest.raises(lib.BadInput, match="other vectors"):
        store.recall("login")
