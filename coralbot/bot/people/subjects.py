"""The marks by which one person is recognised, for an export and for an erasure alike."""

from dataclasses import dataclass

from coralbot.bot.people.directory import Directory, Identity, bare_forms, each_tenant
from coralbot.domain.erasures import MarkerInput, MarkerKind, in_tenant, text_marker_inputs
from coralbot.domain.values import GIT_HOST
from coralbot.storage.graph_erasure import is_ordinary_word
from coralbot.storage.tenants import DataFolder


@dataclass(frozen=True)
class DataSubject:
    """`ordinary` are the logins that count in a text only after an "@"."""

    identities: list[Identity]
    marks: list[MarkerInput]
    ordinary: list[str]


def subject_of(
    identities: list[Identity], directory: Directory, data: DataFolder, is_every_use: bool
) -> DataSubject:
    logins = sorted({login for each in identities for login in each.logins})
    ordinary = [
        login
        for login in logins
        if not is_every_use and is_ordinary_word(login, (tenant.graph.db for tenant in each_tenant(data)))
    ]
    # A single given name is too many people's.
    full_names = {name for each in identities for name in each.names if len(name.split()) > 1}
    marks = _identity_marks(identities, directory)
    marks += [mark for name in (*logins, *full_names) for mark in text_marker_inputs(name, name in ordinary)]
    return DataSubject(identities, marks, ordinary)


def _identity_marks(identities: list[Identity], directory: Directory) -> list[MarkerInput]:
    keys = {each.person.key for each in identities}
    marks: list[MarkerInput] = [(MarkerKind.KEY, key) for key in keys]
    marks += [(MarkerKind.KEY, in_tenant(*joined)) for key in keys for joined in directory.joined[key]]
    for each in identities:
        marks += [(MarkerKind.KEY, bare.key) for bare in bare_forms(each) if directory.holders(bare) <= keys]
        if each.person.id is None and each.person.host != GIT_HOST and not directory.holders(each.person):
            marks.append((MarkerKind.HOLDER, each.person.key))
    return marks
