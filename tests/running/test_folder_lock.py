"""A run locks its results folder before it reads it, so two runs never pay for the same calls."""

import threading

import pytest

import lib
from tests.support.teams import find, reader


def test_a_second_search_on_the_folder_is_refused_even_before_the_first_makes_a_call(tmp_path):
    embedding, done = threading.Event(), threading.Event()

    def slow(texts):
        embedding.set()
        done.wait(30)
        return [[len(text), 1] for text in texts]

    first = threading.Thread(target=find, args=[reader], kwargs={"embed": slow, "out": tmp_path, "version": 1})
    first.start()
    embedding.wait(30)
    with pytest.raises(lib.BadInput, match="Another run"):
        find(reader, out=tmp_path, version=1)
    done.set()
    first.join()
