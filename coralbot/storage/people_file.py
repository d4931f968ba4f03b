"""people.json, which all tenants share: the markers of erased people, and the links between identities.

It is a plain file, replaced whole. So an old state lingers nowhere, and one `stat` tells whether it changed.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from secrets import token_hex

import msgspec

from coralbot.domain import Timestamp, UserError
from coralbot.domain.accounts import Group, IdentityLinks
from coralbot.domain.erasures import Erasure, Erasures, MarkerInput, marker_of
from coralbot.storage.database import NewerVersion
from coralbot.storage.files import atomic_write, locked

FILE_NAME = "people.json"
FORMAT = 1


@dataclass
class PeopleEntries:
    """The content of people.json.

    While an erasure `is_unfinished`, `owed` are the tenants whose models have yet to be discarded.
    """

    format: int = FORMAT
    salt: str = field(default_factory=lambda: token_hex(16))
    erasures: list[Erasure] = field(default_factory=list)
    links: list[Group] = field(default_factory=list)
    is_unfinished: bool = False
    owed: list[str] = field(default_factory=list)

    def add(self, marks: Iterable[MarkerInput], now: Timestamp) -> None:
        """Add an erasure with markers for these inputs."""
        self.erasures.append(Erasure(now).with_marks(self.salt, marks))

    def matching(self, marks: Iterable[MarkerInput]) -> list[Erasure]:
        """Return the erasures that have a marker for any of these inputs."""
        markers = {marker_of(self.salt, *mark) for mark in marks}
        return [each for each in self.erasures if each.markers & markers]

    def extend(self, known_by: Iterable[MarkerInput], marks: list[MarkerInput]) -> None:
        """Add markers to the erasures that `known_by` identifies."""
        for known in self.matching(known_by):
            self.erasures[self.erasures.index(known)] = known.with_marks(self.salt, marks)


@dataclass(frozen=True)
class PeopleFileContent:
    """One version of people.json, with its cached indexes."""

    entries: PeopleEntries

    @cached_property
    def erased(self) -> Erasures:
        return Erasures(self.entries.salt, self.entries.erasures)

    @cached_property
    def links(self) -> IdentityLinks:
        return IdentityLinks(self.entries.links)


_EMPTY = PeopleFileContent(PeopleEntries())


@dataclass(frozen=True)
class PeopleFile:
    """Access to the current people.json, whichever process wrote it. With no folder, it is empty."""

    folder: Path | None = None

    @property
    def erased(self) -> Erasures:
        return self._content().erased

    @property
    def links(self) -> IdentityLinks:
        return self._content().links

    @property
    def entries(self) -> PeopleEntries:
        """The shared, cached entries. Use `editing` to change them."""
        return self._content().entries

    @contextmanager
    def editing(self) -> Iterator[PeopleEntries]:
        """Lock the file, yield its entries, and save them after the block."""
        assert self._path is not None
        with locked(self._path.with_suffix(".lock")):
            # A write that was killed may have left links that are about to be erased.
            for leftover in self._path.parent.glob(f"{FILE_NAME}.*.partial"):
                leftover.unlink()
            entries = _read(self._path) if self._path.exists() else PeopleEntries()
            yield entries
            with atomic_write(self._path) as partial:
                partial.write_bytes(msgspec.json.encode(entries, order="deterministic"))

    def lift(self, erasure: Erasure) -> None:
        """Remove an erasure's markers, so that the person's data may be stored again."""
        with self.editing() as entries:
            entries.erasures = [each for each in entries.erasures if not erasure.markers <= each.markers]

    @cached_property
    def _path(self) -> Path | None:
        return self.folder and self.folder / FILE_NAME

    def _content(self) -> PeopleFileContent:
        try:
            status = self._path.stat() if self._path else None
        except FileNotFoundError:
            status = None
        return _cached(self._path, status.st_ino, status.st_ctime_ns, status.st_size) if status else _EMPTY


NO_PEOPLE_FILE = PeopleFile()


@lru_cache(maxsize=4)
def _cached(path: Path, *stamp: int) -> PeopleFileContent:
    return PeopleFileContent(_read(path))


def _read(path: Path) -> PeopleEntries:
    """Parse the file. Damage is an error, since ignoring it would bring erased people back."""
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
        if msgspec.convert(fields["format"], int) > FORMAT:
            raise NewerVersion(path)
        return msgspec.convert(fields, PeopleEntries)
    except (msgspec.DecodeError, KeyError) as error:
        raise UserError(f"{path} is damaged: {error}. Put back the copy from a backup.") from error
