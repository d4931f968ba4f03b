"""Who is who: the bot's own account, other bots, access, absence and groups."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from coralbot.domain import Access, Account, Person, Repo
from coralbot.forges.gitlab import replies
from coralbot.forges.gitlab.api import Api
from coralbot.forges.gitlab.names import escaped, is_reserved_for_bots
from coralbot.forges.replies import PAGE_SIZE

# REST tells of one user at a time, and GitLab.com allows only 30 such requests a minute.
USERS_QUERY = """
query Users($ids: [ID!]) {
  users(ids: $ids, first: 100) { nodes { id bot status { availability } } }
}"""

_ROLES = {"developer": replies.DEVELOPER, "maintainer": replies.MAINTAINER, "owner": replies.OWNER}


class _Status(Struct):
    availability: str


class _Profile(Struct):
    id: str
    bot: bool
    status: _Status | None = None


class _Profiles(Struct):
    nodes: tuple[_Profile | None, ...] = ()


class _Users(Struct):
    users: _Profiles | None = None


class People:
    """Shared by all tenants. An account never turns from a person into a bot, so each is asked about once."""

    def __init__(self, api: Api, is_the_bot: bool) -> None:
        """`is_the_bot` says that the token is the bot's, which may have an ordinary account."""
        self._api = api
        self._is_the_bot = is_the_bot
        self._is_bot: dict[int, bool] = {}

    @cached_property
    def me(self) -> replies.User:
        return self._api.get("/user", replies.User)

    def identify(self, users: Iterable[replies.User | None], host: str) -> dict[int, Person]:
        """By id. Deleted accounts are left out."""
        living = {user.id: user for user in users if user and not user.is_ghost}
        self._is_bot |= {user.id: True for user in living.values() if self._is_plainly_a_bot(user)}
        if unknown := sorted(living.keys() - self._is_bot.keys()):
            self._profiles(unknown)
        return {id: Person(user.username, host, id, is_bot=self._is_bot[id]) for id, user in living.items()}

    def by_login(self, login: str) -> replies.User | None:
        users = self._api.get("/users", list[replies.User], username=login) if login else []
        return next((user for user in users if user.username.lower() == login.lower()), None)

    def access_level(self, of: str, user_id: int) -> int:
        """In a project or a group, given as its API path, with what is inherited."""
        member = self._api.find(f"{of}/members/all/{user_id}", replies.User)
        return member.access_level if member and member.membership_state == "active" else 0

    def account(self, repo: Repo, person: Person) -> Account | None:
        # A name from a git clone or another forge says nothing about who holds that login here.
        if person.host.lower() not in ("", repo.host.lower()):
            return None
        if person.id is None:
            user = self.by_login(person.login)
        else:
            user = self._api.find(f"/users/{person.id}", replies.User)
            self._is_bot.setdefault(person.id, bool(user and user.bot))
        if user is None or user.is_ghost:
            return None
        level = self.access_level(f"/projects/{repo.id}", user.id)
        can_read = level >= replies.REPORTER or not repo.is_private
        access = Access.WRITE if level >= replies.DEVELOPER else Access.READ if can_read else Access.NONE
        holder = self.identify([user], repo.host)[user.id]
        return Account(holder, user.web_url, access, is_active=user.state == "active")

    def busy(self, people: Sequence[Person]) -> set[str]:
        profiles = self._profiles([person.id for person in people if person.id is not None])
        ids = {id for id, each in profiles.items() if each.status and each.status.availability == "BUSY"}
        return {person.key for person in people if person.id in ids}

    def members(self, repo: Repo, owner: str) -> list[Person]:
        return list(self.identify(self._behind(repo, owner), repo.host).values())

    def _behind(self, repo: Repo, owner: str) -> list[replies.User]:
        """As in CODEOWNERS, a role or a group stands for its direct members alone."""
        if owner.startswith("@@"):
            level = _ROLES.get(owner[2:].lower().removesuffix("s"))
            members = self._api.find_all(f"/projects/{repo.id}/members", list[replies.User]) if level else []
            return [member for member in members if member.access_level == level]
        if "@" in owner[1:]:
            found = self._api.get("/users", list[replies.User], search=owner)
            return found if len(found) == 1 else []
        name = owner.removeprefix("@")
        if "/" not in name and (user := self.by_login(name)):
            return [user]
        if not name.strip("."):
            return []
        return self._api.find_all(f"/groups/{escaped(name)}/members", list[replies.User])

    def _profiles(self, ids: list[int]) -> dict[int, _Profile]:
        profiles: dict[int, _Profile] = {}
        for start in range(0, len(ids), PAGE_SIZE):
            batch = [f"gid://gitlab/User/{id}" for id in ids[start : start + PAGE_SIZE]]
            answer = self._api.ask(USERS_QUERY, _Users, ids=batch)
            nodes = answer.users.nodes if answer and answer.users else ()
            profiles |= {int(node.id.rpartition("/")[2]): node for node in nodes if node}
        for id in ids:
            self._is_bot.setdefault(id, id in profiles and profiles[id].bot)
        return profiles

    def _is_plainly_a_bot(self, user: replies.User) -> bool:
        return user.bot or is_reserved_for_bots(user.username) or (self._is_the_bot and user.id == self.me.id)
