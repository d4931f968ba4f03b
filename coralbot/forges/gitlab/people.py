"""Looking up accounts, bots, memberships and busy statuses on GitLab."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from coralbot.domain import Access, Account, Person, Repo
from coralbot.forges.cache import SharedCache
from coralbot.forges.errors import Refused, TeamHidden
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.api import Api, Connection, MissingPermission
from coralbot.forges.gitlab.names import escaped, is_reserved_for_bots
from coralbot.forges.http import OUT_OF_REACH, PAGE_SIZE, batches, ignore_refusal, map_together, together

# REST describes one user at a time, and GitLab.com allows only 30 such requests a minute.
USERS_QUERY = """
query Users($logins: [String!]) {
  users(usernames: $logins, first: 100) { nodes { id username bot status { availability } } }
}"""
CACHE_SECONDS = 300
MAX_CACHED_PROJECTS = 10_000
MAX_CACHED_ADDRESSES = 1_000
_PRIVATE_ADDRESS = re.compile(r"([0-9]{1,12})-([^@]+)@users\.noreply\..+")
_ROLES = {"developer": schemas.DEVELOPER, "maintainer": schemas.MAINTAINER, "owner": schemas.OWNER}


class _Status(Struct):
    availability: str


class _Profile(schemas.UserNode):
    status: _Status | None = None


class GitLabUsers:
    """The user lookups that all tenants share. Whether an account is a bot is asked only once."""

    def __init__(self, api: Api, is_the_bot: bool) -> None:
        """`is_the_bot` says that the token is the bot's, which may have an ordinary account."""
        self._api = api
        self._is_the_bot = is_the_bot
        self._is_bot: dict[int, bool] = {}
        self._is_member = SharedCache[int, dict[int, bool]](MAX_CACHED_PROJECTS, CACHE_SECONDS)
        self._project_users = SharedCache[int, set[int]](MAX_CACHED_PROJECTS, CACHE_SECONDS)
        self._by_address = SharedCache[str, schemas.User | None](MAX_CACHED_ADDRESSES, CACHE_SECONDS)

    @cached_property
    def me(self) -> schemas.User:
        return self._api.get("/user", schemas.User)

    @property
    def bot_id(self) -> int | None:
        return self.me.id if self._is_the_bot else None

    def identify(self, users: Iterable[schemas.User | None], host: str) -> dict[int, Person]:
        """Convert users to people, by id. Deleted accounts and an import's placeholders are left out."""
        real = [user for user in users if user and not user.is_stand_in]
        if unknown := [x for x in real if not self._is_known_bot(x) and x.id not in self._is_bot]:
            self._profiles(user.username for user in unknown)
            for user in unknown:
                self._is_bot.setdefault(user.id, False)
        return self.as_known(real, host)

    def as_known(self, users: Iterable[schemas.User], host: str) -> dict[int, Person]:
        """Like `identify`, but with no request, so a bot that is new here passes for a person."""
        return {
            user.id: Person(
                user.username, host, user.id, is_bot=self._is_bot.get(user.id) or self._is_known_bot(user)
            )
            for user in users
            if not user.is_stand_in
        }

    def remember_bots(self, users: Iterable[schemas.User]) -> None:
        """Note whether each is a bot. They must come from GraphQL, since REST's lists leave that out."""
        self._is_bot.update({user.id: user.bot for user in users})

    def by_emails(self, addresses: Sequence[str]) -> list[schemas.User | None]:
        """Like `by_email`, for several at once, and as of a few minutes ago."""
        known = self._by_address.get_many(addresses)
        unknown = [address for address in addresses if address not in known]
        found = dict(zip(unknown, map_together(self.by_email, unknown), strict=True))
        self._by_address.update(found)
        return [(known | found)[address] for address in addresses]

    def by_login(self, login: str) -> schemas.User | None:
        users = self._api.get("/users", list[schemas.User], username=login) if login else []
        return next((user for user in users if user.username.lower() == login.lower()), None)

    def by_email(self, address: str) -> schemas.User | None:
        """Find a user by their public address, or by the private commit address that holds their id."""
        if private := _PRIVATE_ADDRESS.fullmatch(address):
            user = self._api.find(f"/users/{private[1]}", schemas.User)
            return user if user and user.username.lower() == private[2].lower() else None
        found = self._api.get("/users", list[schemas.User], search=address)
        return found[0] if len(found) == 1 else None

    def own_level(self, project_id: int) -> int:
        """The token's access level, with what is inherited."""
        member = self._api.find(f"/projects/{project_id}/members/all/{self.me.id}", schemas.User)
        return member.active_level if member else 0

    def members_among(self, project_id: int, user_ids: Collection[int]) -> set[int]:
        """Return the users who have any role in the project, inherited or not, as of a few minutes ago."""
        known = self._is_member.setdefault(project_id, {})
        levels = self._levels(project_id, {id for id in user_ids if id not in known})
        known |= {id: level >= schemas.GUEST for id, level in levels.items()}
        return {id for id in user_ids if known[id]}

    def forget_members(self, project_id: int) -> None:
        self._is_member.discard(project_id)
        self._project_users.discard(project_id)

    def accounts(self, project: schemas.Project, people: Sequence[Person]) -> list[Account | None]:
        # A name from a git clone or another forge says nothing about who holds that login here.
        local = [person for person in people if person.host.lower() in ("", project.repo.host.lower())]
        path = f"/projects/{project.id}/members/all"

        def members_by_id() -> dict[int, schemas.User]:
            with ignore_refusal(*OUT_OF_REACH):
                return self._members(project.id, [person.id for person in local if person.id is not None])
            return {}

        by_id, by_login, _ = together(
            members_by_id,
            lambda: map_together(
                lambda login: self._api.find(path, list[schemas.User], query=login, per_page=PAGE_SIZE) or [],
                [person.login for person in local if person.id is None and person.login],
            ),
            lambda: self._profiles(person.login for person in local if person.id not in self._is_bot),
        )
        logins = {member.username.lower(): member for found in by_login for member in found}

        def account(person: Person) -> Account | None:
            member = logins.get(person.login.lower()) if person.id is None else by_id.get(person.id)
            return self._account(project, person, member) if person in local else None

        return map_together(account, people)

    def _account(
        self, project: schemas.Project, person: Person, member: schemas.User | None
    ) -> Account | None:
        repo, user = project.repo, member
        if user is None and person.id is not None:
            # GitLab.com limits the requests about one user tightly, so they are the last resort.
            user = self._api.find(f"/users/{person.id}", schemas.User)
        elif user is None and (user := self.by_login(person.login)):
            # A search of the members can miss a login, as when many others hold it as a part.
            member = self._api.find(f"/projects/{project.id}/members/all/{user.id}", schemas.User)
        if user is None or user.is_stand_in:
            return None
        level = member.active_level if member else self._unlisted_level(project.id, user.id)
        can_read = level >= schemas.REPORTER or not repo.is_private
        access = Access.READ if can_read else Access.NONE
        if level >= schemas.DEVELOPER:
            access = Access.WRITE
        holder = self.identify([user], repo.host)[user.id]
        return Account(holder, user.web_url, access, user.state == "active", is_member=level >= schemas.GUEST)

    def busy(self, people: Sequence[Person]) -> set[str]:
        profiles = self._profiles(person.login for person in people)
        busy = {
            x.username.lower(): x.user.id for x in profiles if x.status and x.status.availability == "BUSY"
        }
        return {x.key for x in people if x.login.lower() in busy and x.id in (None, busy[x.login.lower()])}

    def _members(self, project_id: int, user_ids: Collection[int]) -> dict[int, schemas.User]:
        """Fetch the members among just these users, since a project may have thousands."""
        path = f"/projects/{project_id}/members/all"
        return {
            member.id: member
            for batch in batches(sorted(user_ids), PAGE_SIZE)
            for member in self._api.get_all(path, list[schemas.User], user_ids=",".join(map(str, batch)))
        }

    def _levels(self, project_id: int, user_ids: Collection[int]) -> dict[int, int]:
        levels = {id: member.active_level for id, member in self._members(project_id, user_ids).items()}
        return {id: levels.get(id) or self._unlisted_level(project_id, id) for id in user_ids}

    def _unlisted_level(self, project_id: int, user_id: int) -> int:
        """Infer the level of a private invited group's member, who before 17.0 is listed with no role."""
        if not self._api.is_older_than(17, 0):
            return 0
        if (ids := self._project_users.get(project_id)) is None:
            users = self._api.find_all(f"/projects/{project_id}/users", list[schemas.Created])
            ids = self._project_users.setdefault(project_id, {user.id for user in users})
        return schemas.REPORTER if user_id in ids else 0

    def _profiles(self, logins: Iterable[str]) -> list[_Profile]:
        profiles: list[_Profile] = []
        for batch in batches(sorted(set(logins)), PAGE_SIZE):
            answer = self._api.graphql(USERS_QUERY, Connection[_Profile], "users", logins=batch)
            profiles += answer.present if answer else []
        self.remember_bots(profile.user for profile in profiles)
        return profiles

    def _is_known_bot(self, user: schemas.User) -> bool:
        return user.bot or is_reserved_for_bots(user.username) or user.id == self.bot_id


def members_of(api: Api, people: GitLabUsers, repo: Repo, owner: str) -> list[Person]:
    """Return the people behind a CODEOWNERS owner. A role or a group means its direct members only."""
    name = owner.removeprefix("@")
    if name.startswith("@"):
        users = _with_role(api, repo, name[1:])
    elif "@" in name:
        users = list(filter(None, [people.by_email(owner)]))
    elif "/" not in name and (user := people.by_login(name)):
        users = [user]
    else:
        users = _in_group(api, repo, name) if name.strip(".") else []
    # Whether one is a bot is asked with their account, before they are named.
    return list(people.as_known(users, repo.host).values())


def _with_role(api: Api, repo: Repo, role: str) -> list[schemas.User]:
    level = _ROLES.get(role.lower().removesuffix("s"))
    members = api.find_all(f"/projects/{repo.id}/members", list[schemas.User]) if level else []
    return [member for member in members if member.access_level == level]


def _in_group(api: Api, repo: Repo, name: str) -> list[schemas.User]:
    try:
        path = f"/groups/{escaped(name)}"
        is_own = _top_level(name) == _top_level(repo.name)
        group, members = together(
            lambda: api.get(path, schemas.Namespace, with_projects="false"),
            lambda: api.get_all(f"{path}/members", list[schemas.User]) if is_own else None,
        )
        # A former path still leads to a group that has moved, so the reply's path decides.
        if _top_level(group.full_path) != _top_level(repo.name):
            raise TeamHidden(
                f"The group {name} is outside {_top_level(repo.name)}, so it is another tenant's"
            )
        if group.visibility != "public" and not repo.is_private:
            raise TeamHidden(f"The group {name} is {group.visibility}, and {repo.name} is public")
        return list(members) if is_own else api.get_all(f"/groups/{group.id}/members", list[schemas.User])
    except MissingPermission as error:
        raise TeamHidden(f"The bot's token may not read the group {name}: {error}") from error
    except Refused as refusal:
        if refusal.status not in OUT_OF_REACH:
            raise
        # A name with no slash is most likely that of a person who has left.
        if "/" not in name and name.lower() != _top_level(repo.name):
            return []
        raise TeamHidden(
            f"The group {name} does not exist, or is private and the bot's account has not joined it"
        ) from refusal


def _top_level(path: str) -> str:
    return path.partition("/")[0].lower()
