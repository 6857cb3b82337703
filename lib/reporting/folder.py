"""Writing an export into a folder without harming anything else that is there."""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import BadInput
from .names import listed

LEDGER = ".rewardflip-export"  # a line for each file that we wrote, as sha256sum prints it


def replace_export(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """A file is ours only while it holds the very bytes that the ledger records, so an edited one is the user's."""
    encoded = {name: x if isinstance(x, bytes) else x.encode(errors="backslashreplace") for name, x in files.items()}
    ledger, lines = folder / LEDGER, "".join(_line(name, content) for name, content in encoded.items())
    try:
        recorded = ledger.read_text(encoding="utf-8", errors="replace") if ledger.is_file() else ""
        names = re.findall(r"^\w{64}  ((?:tables/)?\w+\.\w+)$", recorded, re.MULTILINE)
        present = [name for name in names if (folder / name).is_file()]
        ours = {name for name in present if _line(name, (folder / name).read_bytes()) in recorded}
        if taken := [name for name in files if os.path.lexists(folder / name) and name not in ours]:
            raise BadInput(
                f"Nothing was exported, since that would replace files in {folder} that are yours, that you have "
                f"edited, or that an earlier version wrote: {listed(taken)}. Move them, or export to another folder."
            )
        (folder / "tables").mkdir(parents=True, exist_ok=True)
        ledger.write_text(lines + recorded, encoding="utf-8")  # first, in case we are interrupted
        for name in ours:
            (folder / name).unlink()
        for name, content in encoded.items():
            (folder / name).write_bytes(content)
        ledger.write_text(lines, encoding="utf-8")
        with suppress(OSError):  # it goes only if it is empty
            (folder / "tables").rmdir()
    except OSError as error:
        raise BadInput(f"Can't write to the folder {folder}: {error.strerror or error}.") from None


def _line(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}\n"
