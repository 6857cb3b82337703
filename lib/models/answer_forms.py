"""The ways of writing an answer that the exact readout counts, on a local model and a hosted one alike."""

from ..prompts import quoted


def other_forms(choice: str) -> list[str]:
    """Besides the answer as it is listed."""
    forms = {quoted(choice)}
    if len(choice) > 1:  # a single letter keeps its case, or the article "a" would be category A
        for words in (choice, choice.replace("_", " ")):
            forms |= {words, words.lower(), words.capitalize(), words.title(), words[0].upper() + words[1:]}
    return sorted(form for form in forms - {choice} if form.strip())
