"""Which accounts are robots or coding agents, whatever the forge calls them."""

import re
from dataclasses import dataclass, replace

from coralbot.domain.patterns import name_matches
from coralbot.domain.values import GIT_HOST, Change, Person

# GitHub's private addresses are ID+LOGIN@users.noreply.github.com.
_ID_PREFIX = re.compile(r"^\d+\+")


@dataclass(frozen=True, slots=True)
class AccountRules:
    """Patterns of logins. Both kinds of account are bots, but an agent's pull requests are real work."""

    bots: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()

    def person(self, person: Person) -> Person:
        """The person, marked as a bot if a pattern matches."""
        return replace(person, is_bot=True) if self._is_unmarked_bot(person) else person

    def applied(self, change: Change) -> Change:
        """The change with its bots marked, and an agent replaced as author by the first human assignee."""
        if any(map(self._is_unmarked_bot, change.people)):
            change = change.with_people(self.person)
        if change.author is None or not _matches(change.author, self.agents):
            return change
        assignee = next((person for person in change.assignees if not person.is_bot), None)
        # Only a member can assign a pull request, so an assigned one is not an outsider's.
        return replace(change, author=assignee, is_by_outsider=change.is_by_outsider and assignee is None)

    def _is_unmarked_bot(self, person: Person) -> bool:
        return not person.is_bot and _matches(person, self.bots + self.agents)


def _matches(person: Person, patterns: tuple[str, ...]) -> bool:
    """In a clone there are no logins, so the name and the part of the address before the @ count too."""
    if person.host != GIT_HOST:
        return name_matches(person.login, *patterns)
    mailbox = _ID_PREFIX.sub("", person.login.partition("@")[0])
    return any(name and name_matches(name, *patterns) for name in (person.login, mailbox, person.name))
