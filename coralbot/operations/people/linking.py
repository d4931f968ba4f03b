"""Linking and unlinking one person's identities."""

from collections.abc import Sequence

from coralbot.domain import UserError
from coralbot.domain.accounts import Group, IdentityLinks
from coralbot.operations.people.directory import Directory, each_tenant, identity_lines, label_of
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.people_file import PeopleFile


def link(data: DataFolder, texts: Sequence[str]) -> Group:
    """Link the named identities, with any that are already linked to them, and return the group."""
    directory, links = Directory(data), PeopleFile(data.root).links
    keys = []
    for text in texts:
        found, named = directory.find(text), directory.matches(text)
        joined = {key for each in found for _, key in directory.joined[each.person.key]}
        # A login that only looks like theirs is left out, unless it is named or a graph already uses it.
        meant = joined | {each.person.key for each in named}
        keys += [key for each in found if (key := each.person.key) in meant or links.group_of(key)]
    people = [directory.identities[key].person for key in dict.fromkeys(keys)]
    if len(people) < 2:
        raise UserError(f"All of these are {label_of(people[0])}. Name two identities or more.")
    if bot := next((person for person in people if person.is_bot), None):
        raise UserError(f"{label_of(bot)} is a bot, and only people can be linked.")
    with PeopleFile(data.root).editing() as entries:
        earlier = [person for key in keys for person in IdentityLinks(entries.links).group_of(key)]
        group = tuple({person.key: person for person in (*earlier, *people)}.values())
        entries.links = [*(each for each in entries.links if each[0] not in earlier), group]
    return group


def unlink(data: DataFolder, text: str) -> Group:
    """Unlink an identity, with its logins in history without ids, and return those that were removed."""
    directory, links = Directory(data), PeopleFile(data.root).links
    named = [each for each in directory.matches(text) if links.group_of(each.person.key)]
    if not named:
        raise UserError(f"{text} is linked to nobody. `coralbot people list` shows the links.")
    if len(chosen := [each for each in named if each.person.id is not None] or named) > 1:
        raise UserError(f"{text} can mean several. Name one as it is written here:\n{identity_lines(chosen)}")
    key = chosen[0].person.key
    leaving = tuple(
        person
        for person in links.group_of(key)
        if person.key == key or (person.id is None and directory.holders(person) == {key})
    )
    with PeopleFile(data.root).editing() as entries:
        rest = (tuple(person for person in group if person not in leaving) for group in entries.links)
        entries.links = [group for group in rest if len(group) > 1]
    return leaving


def redraw(data: DataFolder) -> list[str]:
    """Apply the links to every graph now, and return the tenants whose graphs changed."""
    return [tenant.name for tenant in each_tenant(data) if tenant.graph.follow_links()]
