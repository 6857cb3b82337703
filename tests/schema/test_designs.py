"""These tests check the named designs, and the changes to them that `design` refuses."""

import pytest

import lib


def test_the_published_design_makes_as_many_calls_as_the_original_study():
    assert lib.design("published", only="fixed").calls == 3420
    assert lib.design("published", only="loop").calls == 2880


def test_the_quick_design_is_a_subset_of_the_balanced_one():
    quick, balanced = (lib.run("ref:reader", name) for name in ("quick", "balanced"))
    columns = ["experiment", "seed", "condition", "trial", "prompt", "reply"]
    assert set(map(tuple, quick[columns].to_numpy())) < set(map(tuple, balanced[columns].to_numpy()))
    assert set(quick.groupby(["experiment", "seed", "condition"]).group.nunique()) == {4}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sizes": [65]}, "from 0 to 64"),
        ({"sizes": [-1]}, "from 0 to 64"),
        ({"seeds": 0}, "seeds must"),
        ({"loop_seeds": 2.5}, "loop seeds must"),
        ({"conditions": ["flip"]}, "Unknown condition 'flip'"),
        ({"conditions": []}, "at least one"),
        ({"only": "loop", "conditions": ["shuffled"]}, "loop can't run"),
    ],
)
def test_a_bad_design_is_refused_with_its_cause(changes, cause):
    with pytest.raises(lib.BadInput, match=cause):
        lib.design(**changes)
