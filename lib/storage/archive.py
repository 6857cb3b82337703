"""Results as a zip, to carry them from one machine to the next."""

import io
import re
import tempfile
import zipfile
from pathlib import Path

from ..errors import BadInput
from ..io.atomic import PARTIAL, replacing
from . import results_folder

MOST_BYTES = 4_000_000_000


def pack(folder: Path, archive: Path) -> Path:
    """A failure leaves the earlier zip as it was."""
    try:
        with replacing(archive) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
            for path in sorted(folder.rglob("*")):
                name = path.relative_to(folder)
                if path.is_file() and path.name != ".lock" and path != archive and PARTIAL not in str(name):
                    zipped.write(path, name)
    except OSError as error:
        raise BadInput(f"Can't write {archive}: {error.strerror or error}.") from None
    return archive


def unpack(data: bytes, folder: Path) -> int:
    """Add a zip's results to a folder, and say how many files were new. Nothing there is lost."""
    with tempfile.TemporaryDirectory() as scratch:
        calls = Path(scratch, "calls")
        calls.mkdir()
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as zipped:
                if sum(member.file_size for member in zipped.infolist()) > MOST_BYTES:
                    raise BadInput(f"That zip unpacks to over {MOST_BYTES // 10**9} GB.")
                for name in zipped.namelist():
                    if found := re.search(r"(?:^|/)calls/(\d+-\w+\.jsonl(?:\.gz)?)$", name):
                        (calls / found[1]).write_bytes(zipped.read(name))
                    elif Path(name).name == results_folder.MARKER:
                        Path(scratch, results_folder.MARKER).write_bytes(zipped.read(name))
        except zipfile.BadZipFile as error:
            raise BadInput(f"That isn't a whole zip file ({error}).") from None
        if not list(results_folder.read(Path(scratch))):
            raise BadInput("That zip holds no rewardflip results.")
        added = 0
        with results_folder.locked(folder):
            for path in sorted(calls.iterdir()):
                target = folder / "calls" / path.name
                # Files only grow, so the longer copy holds all of the shorter.
                if not target.exists() or target.stat().st_size < path.stat().st_size:
                    with replacing(target) as file:
                        file.write(path.read_bytes())
                    added += 1
    return added
