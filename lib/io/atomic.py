"""Writes a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARTIAL = ".rewardflip-partial"  # begins the name of whatever is still being written


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """The file to write to. It takes the place of `path` once it is complete, so a failure leaves what was there."""
    path = path.resolve()  # a link stays a link
    partial = path.with_name(f"{PARTIAL}-{uuid.uuid4().hex}")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # some file systems report a full disk only now
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
