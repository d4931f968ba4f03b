"""Names and addresses in a clone, as people."""

import re
from collections import defaultdict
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
    """For trailers with no address: the one contact that each lower-case name or forge login can mean."""
    candidates: dict[str, dict[str, Contact]] = defaultdict(dict)
    for name, email in sorted(set(contacts)):
        if email:
            candidates[name.lower()][email.lower()] = (name, email)
        if private := _PRIVATE_ADDRESS.fullmatch(email.lower()):
            candidates[private["login"]][email.lower()] = (name, email)
    return {
        name: next(iter(found.values())) for name, found in candidates.items() if name and len(found) == 1
    }


def _account(email: str) -> str:
    private = _PRIVATE_ADDRESS.fullmatch(email)
    return private["login"] if private else email.partition("@")[0]
