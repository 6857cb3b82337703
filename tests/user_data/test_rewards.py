"""Rewards are read in any common spelling, ambiguous ones are refused, and their scale is inferred."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.errors import BadInput
from lib.table_files.reading import read_table
from lib.user_data.rewards import infer_range, read_rewards

NAN = math.nan


def read(cells, mapping=None):
    return read_rewards(pd.Series(cells, index=range(2, len(cells) + 2), dtype=object), mapping)


@pytest.mark.parametrize(
    ("cells", "mapping", "expected"),
    [
        (["TRUE", "false", " Yes", "no", "Success", "fail"], None, [1, 0] * 3),
        (["pass", "failure", "positive", "negative", "correct", "incorrect"], None, [1, 0] * 3),
        ([True, False, 1, 0.5, None, NAN, pd.NA], None, [1, 0, 1, 0.5, NAN, NAN, NAN]),
        (["\u22121", "+1", "5", "2.5E-01", ".5", "1.234"], None, [-1, 1, 5, 0.25, 0.5, 1.234]),
        (["0,5", "1,234", "-0,125"], None, [0.5, 1.234, -0.125]),
        (["80%", "12,5 %", "1"], None, [0.8, 0.125, 1]),
        (["\uff10\uff0e\uff15"], None, [0.5]),
        (["", "NA", "n/a", "null", "None", "nan", "-", "0"], None, [NAN] * 7 + [0]),
        (["pass", "0.5", "fail"], None, [1, 0.5, 0]),
        (["Solved", "open ", "None", ""], {"solved": 1, "OPEN": 0, "none": 0}, [1, 0, 0, NAN]),
        (["2.0", "1", "true"], {2: 0, 1.0: 1, "true": 0.5}, [0, 1, 0.5]),
        (["yes", "no"], {"yes": 0, "no": 1}, [0, 1]),
        (["pass", "pending", "-99"], {"pending": None, -99: NAN}, [1, NAN, NAN]),
        (["1,234", "1.234"], {"1,234": 1234}, [1234, 1.234]),
        (["Liked", "disliked", "THUMBS-UP", "downvote"], None, [1, 0, 1, 0]),
        (["C", "I", "c", "P"], {"P": 0.5}, [1, 0, 1, 0.5]),
        (["[0.25]", "[ 1 ]", '["fail"]', "[true]", "[]", [0]], None, [0.25, 1, 0, 1, NAN, 0]),
        (["[1]", "[0]"], {"[1]": 0, "[0]": 1}, [0, 1]),
        ([], None, []),
    ],
)
def test_each_spelling_gives_its_number(cells, mapping, expected):
    pd.testing.assert_series_equal(
        read(cells, mapping), pd.Series(expected, index=range(2, len(cells) + 2), dtype=float)
    )


@pytest.mark.parametrize(
    ("cells", "mapping", "message"),
    [
        (["1", "Solved"], None, r"'Solved' in row 3.*rewards=\{'solved'"),
        (["awful", "1", "superb"], None, r"rewards=\{'awful': \.\.\., 'superb': \.\.\.\}"),
        (["A", "B", "C"], {"A": 1, "B": 0.5}, "'C' in row 4"),
        (["[0,5]"], None, "not a number"),
        (["1_0"], None, "not a number"),
        (["4/5"], None, "not a number"),
        (["1", "1,234"], None, "'1,234' in row 3.*thousands"),
        (["0.5", "1,234"], None, "thousands"),
        (["0,5", "1.234"], None, "thousands"),
        (["-inf"], None, "infinite"),
        (["1e999"], None, "infinite"),
        (["pass", "5"], None, "'5' in row 3.*'pass' in row 2"),
        (["negative", "-1"], None, "one scale"),
        (["80%", "80"], None, "one scale"),
        (["good", "great"], {"great": 2}, "one scale"),
        (["positive", "neutral", "negative"], {"neutral": 0}, "would equal"),
        (["a"], {"a": "high"}, "finite number"),
        (["a"], {"a": math.inf}, "finite number"),
        (["a"], {"a": 1, "A": 0}, "two values"),
        (["a"], ["a"], "takes a mapping"),
    ],
)
def test_an_unknown_or_ambiguous_reward_is_refused(cells, mapping, message):
    with pytest.raises(BadInput, match=message):
        read(cells, mapping)


def test_messages_use_the_line_in_the_file(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("Log\n\ntext;reward\na;0,5\nb;great\n")
    column = read_table(path, ["text", "reward"])["reward"]
    with pytest.raises(BadInput, match="'great' in line 5"):
        read_rewards(column)
    assert read_rewards(column, {"great": 1}).to_dict() == {4: 0.5, 5: 1}


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(allow_infinity=False), max_size=8), st.sampled_from(".,"))
def test_numbers_round_trip(numbers, mark):
    numbers = [0.5, *numbers]
    np.testing.assert_array_equal(read([repr(number).replace(".", mark) for number in numbers]), numbers)


@pytest.mark.parametrize(
    ("rewards", "declared", "expected"),
    [
        ([0, 1], None, (0, 1)),
        ([0.2, NAN, 0.7], None, (0, 1)),
        ([-1, 1], None, (-1, 1)),
        ([-1, 0], None, (-1, 0)),
        ([-1, 0, 1], None, (-1, 1)),
        ([1, 3, 5], None, (1, 5)),
        ([1, 3, 5], (0, 10), (0, 10)),
        ([], [1, 7], (1, 7)),
    ],
)
def test_the_range_is_declared_or_inferred(rewards, declared, expected):
    assert infer_range(rewards, declared) == expected


@pytest.mark.parametrize("rewards", [[2, 5], [1, 4], [0, 1, 5], [1, 2.5, 5], [-0.5, 1], [0, math.inf]])
def test_an_unclear_range_is_refused_with_the_rewards_that_were_seen(rewards):
    with pytest.raises(BadInput, match=rf"from {rewards[0]}.* to {rewards[-1]}.*reward_range=\(low, high\)"):
        infer_range(rewards)


@pytest.mark.parametrize("declared", [(1, 1), (5, 1), (0, math.inf), (NAN, 1), (0, 1, 2), 5, "15", (2, 5)])
def test_a_bad_declared_range_is_refused(declared):
    with pytest.raises(BadInput, match="reward_range"):
        infer_range([1], declared)


def test_no_rewards_give_no_range():
    with pytest.raises(BadInput, match="no rewards"):
        infer_range([NAN])
