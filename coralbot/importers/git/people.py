"""Names and addresses in a clone, as people."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from coralbot.domain import Person
from coralbot.domain.values import GIT_HOST
from coralbot.importers.git.clone import Contact
from coralbot.importers.identities import is_bot_login

_PRIVATE_ADDRESS = re.compile(r"(?:\d+[+-])?(?P<login>[^@]+)@users\.noreply\..+")
_SERVICE_ADDRESS = re.compile(r".+\.gserviceaccount\.com|noreply@github\.com|actions?@github\.com")


def to_person(contact: Contact) -> Person | None:
    name, email = contact[0], contact[1].lower()
    if not name and not email:
        return None
    is_bot = is_bot_login(name) or is_bot_login(_account(email)) or bool(_SERVICE_ADDRESS.fullmatch(email))
    return Person(email or name, GIT_HOST, name=name, is_bot=is_bot)


def addresses_by_name(contacts: Iterable[Contact]) -> dict[str, Contact]:
    """For trailers with no address: the one contact that each lower-case name or handle can mean.

    A handle is matched to the part of an address before the @. If one person has it in several addresses,
    the most used is taken.
    """
    uses = Counter((name, email.lower()) for name, email in contacts if email)
    by_name: dict[str, list[Contact]] = defaultdict(list)
    by_handle: dict[str, list[Contact]] = defaultdict(list)
    for name, email in sorted(uses, key=lambda contact: (not contact[0], -uses[contact], contact)):
        by_name[name.lower()].append((name, email))
        by_handle[_account(email)].append((name, email))
        if _PRIVATE_ADDRESS.fullmatch(email):
            by_name[_account(email)].append((name, email))

    def has_one_address(found: list[Contact]) -> bool:
        return len({email for _, email in found}) == 1

    def has_one_name(found: list[Contact]) -> bool:
        return len({name.lower() for name, _ in found if name}) == 1

    handles = {
        key: found[0] for key, found in by_handle.items() if has_one_address(found) or has_one_name(found)
    }
    return handles | {key: found[0] for key, found in by_name.items() if key and has_one_address(found)}


def _account(email: str) -> str:
    private = _PRIVATE_ADDRESS.fullmatch(email)
    return private["login"] if private else email.partition("@")[0]
