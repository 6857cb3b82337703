"""Writing an export into a folder without harming anything else that is there."""

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..common.notices import say
from ..errors import BadInput
from .names import listed

LEDGER = ".rewardflip-export"  # a line for each file that we wrote, as sha256sum prints it


def replace_export(folder: Path, files: Mapping[str, str | bytes]) -> None:
    encoded = {name: x if isinstance(x, bytes) else x.encode(errors="backslashreplace") for name, x in files.items()}
    try:
        _replace(folder, encoded)
    except OSError as error:
        raise BadInput(f"Can't write to the folder {folder}: {error.strerror or error}.") from None


def _replace(folder: Path, files: Mapping[str, bytes]) -> None:
    """A file is ours only while it holds the very bytes that the ledger records, so an edited one is the user's."""
    ledger = folder / LEDGER
    recorded = _text(ledger).splitlines()
    ours = [line[66:] for line in recorded if _holds(folder, line)]
    unrecorded = [] if recorded else _of_a_release(folder)
    if taken := [name for name in files if os.path.lexists(folder / name) and name not in (*ours, *unrecorded)]:
        raise BadInput(
            f"Nothing was exported, since that would replace files in {folder} that are yours, or that you have "
            f"edited: {listed(taken)}. Move or rename them, or export to another folder."
        )
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    if unrecorded:  # there is no telling which of them were edited
        aside = Path(tempfile.mkdtemp(prefix="earlier-export-", dir=folder))
        for name in unrecorded:
            (aside / name).parent.mkdir(exist_ok=True)
            (folder / name).rename(aside / name)
        say(f"The export that an earlier version left here is now in {aside}.")
    lines = [_line(name, content) for name, content in files.items()]
    ledger.write_text("\n".join([*recorded, *lines]), encoding="utf-8")  # first, in case we are interrupted
    for name in ours:
        (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    ledger.write_text("\n".join(lines) + "\n", encoding="utf-8")
    if not any((folder / "tables").iterdir()):
        (folder / "tables").rmdir()


def _line(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _holds(folder: Path, line: str) -> bool:
    name = line[66:]
    if not re.fullmatch(r"(tables/)?\w+\.\w+", name) or not (folder / name).is_file():
        return False
    return _line(name, (folder / name).read_bytes()) == line


def _of_a_release(folder: Path) -> list[str]:
    """Version 0.1 kept no ledger. Its export is known by its page, and its captions name the figures that it drew."""
    if "<title>Flip test report</title>" not in _text(folder / "report.html"):
        return []
    figures = re.findall(r"^\*\*([a-z_]+)\.\*\*", _text(folder / "captions.md"), re.MULTILINE)
    tables = "verdicts formats differences accuracy sensitivity behaviour readability seeds_for_precision"
    names = ["report.html", "report.json", "captions.md", "methods.md", "tables/metrics.csv"]
    names += [f"{name}.{kind}" for name in figures for kind in ("png", "svg", "pdf", "csv")]
    names += [f"tables/{name}.{kind}" for name in tables.split() for kind in ("md", "tex")]
    return [name for name in names if (folder / name).is_file()]


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
