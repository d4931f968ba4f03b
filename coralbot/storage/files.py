"""Writing a file that is either whole or absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields an empty file that only its owner can read. Written and flushed, it becomes `path`."""
    partial = path.with_name(f"{path.name}.{token_hex(3)}.partial")
    try:
        partial.touch(0o600, exist_ok=False)
        yield partial
        _flush(partial)
        partial.replace(path)
        _flush(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
