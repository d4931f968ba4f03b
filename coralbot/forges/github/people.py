"""Looking up accounts, access, busy statuses and team members on GitHub."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from urllib.parse import quote

import msgspec

from coralbot.domain import Access, Account, Person, Repo
from coralbot.forges.errors import ForgeError, Intercepted, Refused, TeamHidden
from coralbot.forges.github import queries, schemas
from coralbot.forges.github.changes import to_people, to_person
from coralbot.forges.github.rest import Rest
from coralbot.forges.http import PAGE_SIZE, batches, together

# GitHub reports maintain as write, and triage as read, but has been known to give them as they are.
_ACCESS = {
    **dict.fromkeys(["admin", "maintain", "write"], Access.WRITE),
    **dict.fromkeys(["triage", "read"], Access.READ),
}
# These go into request paths, so nothing else may pass.
_LOGIN = r"\w[\w.-]*(?:\[bot\])?"
_TEAM = r"@(\w[\w-]*)/(\w[\w.-]*)"
# Enterprise Cloud suspends a managed user by putting a hash before the enterprise's short code.
_SUSPENDED_MANAGED_LOGIN = r"[0-9a-f]{20,}_\w+"


class _Status(msgspec.Struct, rename="camel"):
    indicates_limited_availability: bool
    expires_at: datetime | None = None


class _UserStatus(msgspec.Struct):
    id: int | None = None
    status: _Status | None = None


def find_account(rest: Rest, repo: Repo, person: Person) -> Account | None:
    # A name from a git clone or another forge says nothing about who holds that login here.
    if person.host.lower() not in ("", repo.host.lower()):
        return None
    # On Enterprise Server a suspended account keeps its permissions, and only its profile tells.
    needs_profile = rest.is_enterprise_server
    grant, profile = together(
        lambda: _permission(rest, repo, person.login),
        lambda: _profile(rest, person) if needs_profile else None,
    )
    user = grant.user if grant.user and person.id in (None, grant.user.id) else None
    is_another_login = user is None
    if is_another_login or rest.is_enterprise_server:
        user = profile if needs_profile else _profile(rest, person)
    if is_another_login and user:
        grant = _permission(rest, repo, user.login)
    holder = to_person(user, repo.host)
    if user is None or holder is None:
        return None
    access = _ACCESS.get(grant.permission, Access.NONE)
    # Everyone may read a public repository.
    is_in_doubt = access is Access.READ and not repo.is_private and grant.role_name != "triage"
    is_member = _is_collaborator(rest, repo, user.login) if is_in_doubt else access is not Access.NONE
    is_suspended = user.suspended_at or re.fullmatch(_SUSPENDED_MANAGED_LOGIN, user.login)
    return Account(holder, user.html_url, access, not is_suspended, is_member)


def find_busy(rest: Rest, people: Sequence[Person]) -> set[str]:
    busy = set()
    for batch in batches(people, PAGE_SIZE):
        logins = {f"login{n}": person.login for n, person in enumerate(batch)}
        try:
            answer = rest.graphql(queries.statuses(len(batch)), logins)
            statuses = msgspec.convert(answer.data, dict[str, _UserStatus | None])
        except (ForgeError, msgspec.ValidationError):
            break
        busy |= {person.key for n, person in enumerate(batch) if _is_busy(person, statuses.get(f"user{n}"))}
    return busy


def find_members(rest: Rest, repo: Repo, owner: str) -> list[Person]:
    if team := re.fullmatch(_TEAM, owner, re.ASCII):
        return list(to_people(_team_members(rest, repo, team[1], team[2].lower()), repo.host))
    try:
        return list(to_people(_users_behind(rest, repo, owner), repo.host))
    except Refused:
        # No commit yet.
        return []


def _team_members(rest: Rest, repo: Repo, organisation: str, slug: str) -> list[schemas.User]:
    name, path = f"@{organisation}/{slug}", f"/orgs/{organisation}/teams/{slug}"
    if organisation.lower() != repo.name.partition("/")[0].lower():
        raise TeamHidden(f"{name} belongs to another organisation than {repo.name}")
    try:
        team, members = together(
            lambda: None if repo.is_private else rest.get(path, schemas.Team),
            lambda: rest.get_all(f"{path}/members", list[schemas.User]),
        )
    except Refused as refusal:
        raise TeamHidden(f"{name} does not exist, or the App lacks the Members permission") from refusal
    # "closed" is the API's word for a visible team.
    if team and team.privacy != "closed":
        raise TeamHidden(f"{name} is a secret team, and {repo.name} is public")
    return list(members)


def _users_behind(rest: Rest, repo: Repo, owner: str) -> Sequence[schemas.User | None]:
    if owner.startswith("@") or "@" not in owner:
        return [_profile(rest, Person(owner.removeprefix("@")))]
    # Searching users finds only public addresses, but GitHub ties a commit to its author by any of theirs.
    commits = rest.get(f"/repos/{repo.name}/commits", list[schemas.Commit], {"author": owner, "per_page": 1})
    return [msgspec.convert(commit.author, schemas.User) for commit in commits if commit.author]


def _profile(rest: Rest, person: Person) -> schemas.User | None:
    if person.id is not None:
        return rest.find(f"/user/{person.id}", schemas.User)
    return rest.find(f"/users/{quote(person.login)}", schemas.User) if _is_login(person.login) else None


def _permission(rest: Rest, repo: Repo, login: str) -> schemas.Permission:
    if _is_login(login):
        with suppress(Refused):
            return rest.get(f"/repos/{repo.name}/collaborators/{quote(login)}/permission", schemas.Permission)
    return schemas.Permission("none")


def _is_collaborator(rest: Rest, repo: Repo, login: str) -> bool:
    """Whether the user has access, directly or through a team or the organisation."""
    try:
        rest.get(f"/repos/{repo.name}/collaborators/{quote(login)}", type(None))
    except (Refused, Intercepted):
        return False
    return True


def _is_login(text: str) -> bool:
    return re.fullmatch(_LOGIN, text, re.ASCII) is not None


def _is_busy(person: Person, holder: _UserStatus | None) -> bool:
    if holder is None or holder.status is None or person.id not in (None, holder.id):
        return False
    expiry = holder.status.expires_at
    return holder.status.indicates_limited_availability and (not expiry or expiry.timestamp() > time.time())
