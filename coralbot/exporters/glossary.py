"""Adding terms to a glossary file."""

import gzip
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from coralbot.importers.glossary import TermRecord


def append_terms(path: Path, records: Sequence[TermRecord]) -> None:
    """Add terms after the file's own lines. The file is replaced in one step, so it is never half written."""
    if not records:
        return
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    path = path.resolve()
    with TemporaryDirectory(dir=path.parent, prefix=".glossary-") as folder:
        draft = Path(folder, path.name)
        with opener(draft, "wb") as new:
            if path.exists():
                shutil.copymode(path, draft)
                with opener(path, "rb") as old:
                    lines = old.read()
                new.write(lines if lines[-1:] in (b"", b"\n") else lines + b"\n")
            new.write(msgspec.json.Encoder().encode_lines(records))
        draft.replace(path)
