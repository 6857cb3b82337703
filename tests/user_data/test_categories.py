"""Different spellings of one category are merged, and the user is told about it."""

from hypothesis import given
from hypothesis import strategies as st

from lib.user_data.categories import category_notes, tidy_categories


def test_spellings_that_differ_in_case_or_spacing_take_the_commonest_form():
    messy = ["Card  Lost", "card lost", " card\xa0lost", "", "card_lost", "C", "C++", "None", "007", "7"]
    assert tidy_categories(messy) == ["card lost"] * 3 + messy[3:]
    assert tidy_categories(["a", "A"]) == tidy_categories(["A", "a"]) == ["A", "A"]


@given(st.lists(st.text("aAbB _.Ａ", max_size=3)))
def test_tidying_is_idempotent_and_ignores_the_order_of_rows(names):
    tidy = tidy_categories(names)
    assert tidy_categories(tidy) == tidy
    assert tidy_categories(names[::-1]) == tidy[::-1]


def test_merged_and_very_rare_spellings_are_named_in_the_notes():
    cells = ["fees"] * 30 + ["C"] * 30 + ["C#"] * 30 + ["Fees,", "ｆｅｅｓ", "FEES", "feez", ""]
    assert set(tidy_categories(cells)) == {"fees", "C", "C#", "feez", ""}
    merged, rare = category_notes(cells)
    assert merged.startswith("Read the category 'FEES' as 'fees', 'Fees,' as 'fees', 'ｆｅｅｓ' as 'fees'.")
    assert "typos: 'feez'." in rare
    assert category_notes(["a", "a", "b", "."]) == category_notes([]) == []


def test_a_list_of_one_category_is_that_category_and_other_lists_are_none():
    written = ['["tax"]', "['tax']", "tax", '["d\\u00e9p\\u00f4t, \\"x\\""]', "[3]", "[deleted]", "[]"]
    several = ['["tax", "fees"]', "['tax' 'fees']", "[1, 2]"]
    assert tidy_categories(written + several) == ["tax"] * 3 + ['dépôt, "x"', "3", "[deleted]"] + [""] * 4
    assert category_notes(written) == []
    (note,) = category_notes(written + several)
    assert "several categories" in note and ".0" in note
