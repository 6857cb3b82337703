"""A memory as the lines that a user pastes into their own program, and a Memory from its saved code."""

import ast
import re
from typing import Any

from ..errors import BadInput
from ..memory import Memory
from ..prompts import Template
from ..task import About, Scale

SPELLED = "Its rewards are read as "  # a note, which ends in a dict from words to numbers
_IMPORT = "import lib" if __package__ == "lib.reporting" else "import rewardflip as lib"
_FUNCTION = re.compile(r"(?<=\d, embed=)(?!['\"]).*?(?=, format=|\)$)")


def code(memory: Memory, about: About, speaks: bool) -> str:
    """For a function, it calls the user's `agent`. For a model, it gives the very prompt that was tested."""
    notes = (note.removeprefix(SPELLED) for note in about.notes if note.startswith(SPELLED))
    words: dict[str, float] = ast.literal_eval(next(notes, "{}"))
    written = _FUNCTION.sub(lambda name: name[0] if name[0].isidentifier() else "embed", repr(memory))
    written = "lib." + written.replace(", format=Template(", ", format=lib.Template(", 1)
    scale = f"scale={tuple(about.scale)}" * (about.scale != Scale())
    attempt, adding = "attempt", ""
    if words and speaks:
        attempt = f"attempt.relabelled({words!r}.get(attempt.reward, attempt.reward))"
    elif words and memory.keep == "successes":  # the agent reads the words themselves, and a store only numbers
        written = written.replace("'successes'", "'all'", 1)
        good = [word for word, number in words.items() if about.scale.merit(number) > 0.5]
        adding = f"if attempt.reward in {good!r}:  # successes only\n        "
    lines = [*(f"# {note!r}" for note in key(about)), _IMPORT, "", f"store = {written}.store({scale})"]
    if speaks:
        template = f"lib.FORMATS[{memory.format!r}]" if isinstance(memory.format, str) else "store.memory.format"
        labelled = ", labelled=False" * (memory.keep == "unlabelled")
        lines += [
            "task = lib.Task()",
            f"task.about = lib.About('mine', {about.choices!r}, lib.Scale{tuple(about.scale)}, nouns={about.nouns!r})",
            "\n\ndef prompt(input):  # send its .system, .turns and .text; begin the reply with any .opening",
            f"    return {template}.render(task, store.recall(input), input{labelled})",
        ]
    else:
        lines += ["\n\ndef answer(input):", "    return agent(input, store.recall(input))"]
    lines += [
        "\n\ndef remember(attempt):  # a lib.Attempt(input, output, reward), whenever a reward comes in",
        f"    {adding}store.add({attempt})",
        "\n\nfor attempt in history:  # your past attempts",
        "    remember(attempt)",
    ]
    return "\n".join(lines)


def key(about: About) -> list[str]:
    """To the nonsense words in a prompt, if names were hidden."""
    return [note for note in about.notes if note.startswith("Hidden names")]


def rebuilt(written: str) -> Memory:
    """Saved text is read, and never run. A function can't be saved, so only its name comes back."""

    def embed(texts: list[str]) -> Any:
        raise BadInput(f"A reopened search knows only the name of {embed.__name__}. Give it to Memory(embed=...).")

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Call):
            return Template(**{str(part.arg): value(part.value) for part in node.keywords})
        return embed if isinstance(node, ast.Name) else ast.literal_eval(node)

    embed.__name__ = name[0] if (name := _FUNCTION.search(written)) else ""
    call: Any = ast.parse(_FUNCTION.sub("embed", written), mode="eval").body
    return Memory(**{part.arg: value(part.value) for part in call.keywords})
