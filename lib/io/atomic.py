"""This module writes a file atomically, so that a failure never leaves half of it."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARTIAL_PREFIX = ".rewardflip-partial"  # the name of a file or folder that is still being written starts with this


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file to write to, and move it to `path` once it is complete. A failure leaves the old file."""
    path = path.resolve()  # if it is a symbolic link, replace its target and keep the link
    partial = path.with_name(f"{PARTIAL_PREFIX}-{uuid.uuid4().hex}")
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
