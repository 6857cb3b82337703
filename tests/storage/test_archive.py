"""A results folder can be carried to another machine as a zip file."""

import pytest

import lib
from lib.storage import archive
from tests.storage.small_run import SMALL, assert_holds_whole_run, run_and_count_calls


def test_a_zip_carries_results_and_merges_them(tmp_path):
    run_and_count_calls(lib.design(SMALL, only="fixed"), tmp_path / "a")
    run_and_count_calls(lib.design(SMALL, only="loop"), tmp_path / "b")
    data = archive.pack(tmp_path / "a", tmp_path / "a.zip").read_bytes()
    assert [archive.unpack(data, tmp_path / "b") for _ in range(2)] == [1, 0]
    assert_holds_whole_run(tmp_path / "b")
    with pytest.raises(lib.BadInput, match="whole zip"):
        archive.unpack(data[:100], tmp_path / "b")
