"""This module packs a results folder into a zip file and unpacks it, to carry results between machines."""

import io
import re
import tempfile
import zipfile
from pathlib import Path

from ..errors import BadInput
from ..io.atomic import PARTIAL_PREFIX, atomic_write
from . import results_folder

MAX_UNPACKED_BYTES = 4_000_000_000
_CALLS_FILE = re.compile(r"(?:^|/)calls/(?P<name>\d+-\w+\.jsonl(?:\.gz)?)$")


def pack(folder: Path, archive: Path) -> Path:
    """Write the folder to the zip file `archive`, and return its path. A failure leaves any earlier zip intact."""
    try:
        with atomic_write(archive) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
            for path in sorted(folder.rglob("*")):
                name = path.relative_to(folder)
                is_temporary = path.name == results_folder.LOCK_FILE or PARTIAL_PREFIX in str(name)
                if path.is_file() and path != archive and not is_temporary:
                    zipped.write(path, name)
    except OSError as error:
        raise BadInput(f"Can't write {archive}: {error.strerror or error}.") from None
    return archive


def unpack(data: bytes, folder: Path) -> int:
    """Add the results in a zip file to a folder, and return how many files were new or longer.

    The folder keeps every call that it already holds.
    """
    with tempfile.TemporaryDirectory() as scratch:
        extracted = Path(scratch)
        _extract_results(data, extracted)
        if not list(results_folder.read(extracted)):
            raise BadInput("That zip file holds no rewardflip results. Choose the zip file of a results folder.")
        with results_folder.locked(folder):
            return _copy_new_files(extracted / "calls", folder / "calls")


def _extract_results(data: bytes, target: Path) -> None:
    """Extract the files of calls and the format marker, wherever they are in the zip, and ignore all other files."""
    (target / "calls").mkdir()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            if sum(member.file_size for member in zipped.infolist()) > MAX_UNPACKED_BYTES:
                raise BadInput(f"That zip file is too large: it unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB.")
            for name in zipped.namelist():
                if match := _CALLS_FILE.search(name):
                    (target / "calls" / match["name"]).write_bytes(zipped.read(name))
                elif Path(name).name == results_folder.MARKER_FILE:
                    (target / results_folder.MARKER_FILE).write_bytes(zipped.read(name))
    except zipfile.BadZipFile as error:
        raise BadInput(f"That isn't a whole zip file ({error}). Download or upload it again.") from None


def _copy_new_files(source: Path, target: Path) -> int:
    """Copy each file that `target` lacks or has a shorter copy of, and return how many were copied."""
    copied = 0
    for path in sorted(source.iterdir()):
        destination = target / path.name
        # Files are only appended to, so the longer copy holds all of the shorter one.
        if not destination.exists() or destination.stat().st_size < path.stat().st_size:
            with atomic_write(destination) as file:
                file.write(path.read_bytes())
            copied += 1
    return copied
