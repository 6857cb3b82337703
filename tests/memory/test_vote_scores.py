"""A store's vote weighs the agent's answer against similar rated attempts, by the formula in the manual."""

from lib import Attempt, Memory

VOTE = Memory(use="vote")


def test_a_vote_is_the_sum_that_the_manual_gives():
    vectors = {"asked": [1, 0], "near": [0.9, 0.19**0.5], "far": [0.5, 0.75**0.5]}
    past = [Attempt("near", "a", 0), Attempt("far", "b", 1), Attempt("asked", "c", None)]

    def decided(own, trust=1, **options):
        memory = Memory(use="vote", trust=trust, embed=lambda texts: [vectors[text] for text in texts])
        store = memory.store(past, **options)
        assert store.recall("asked") == []
        return store.decide("asked", own)

    # The votes are −0.9⁴ = −0.66 for a, and 0.5⁴ = 0.06 for b. An answer of the agent's own has 0.3.
    assert [decided("a"), decided("a", trust=3), decided("d"), decided("d", trust=0.1), decided(None)] == list("badbb")
    assert decided("d", choices="abc") == "b"
    assert [decided({"a": 0.9, "b": 0.05, "c": 0.05}), decided({"a": 0.5, "b": 0.1, "c": 0.4})] == ["b", "c"]
    assert Memory().store(past).decide("asked", {"amount": 3}) == {"amount": 3}


def test_an_answer_that_is_a_dict_of_numbers_is_not_taken_for_probabilities():
    box, shares = {"width": 2, "height": 5}, {"ours": 0.25, "theirs": 0.75}
    assert VOTE.store().decide("a bag", box) == box and Memory().store().decide("a", {"x": 1, "y": 0}) == {
        "x": 1,
        "y": 0,
    }
    assert VOTE.store([Attempt("a deal", shares, 1)]).decide("a deal", shares) == shares
    assert VOTE.store([Attempt("a deal", "ours", 0)]).decide("a bag", shares) == "theirs"
