"""What setting up and checking an installation ask of GitLab: the token, memberships and hooks."""

from dataclasses import dataclass

from coralbot.config.gitlab import GitLabAccess
from coralbot.forges.gitlab import replies
from coralbot.forges.gitlab.api import Api
from coralbot.forges.gitlab.names import escaped
from coralbot.forges.gitlab.people import People
from coralbot.forges.gitlab.projects import Projects
from coralbot.forges.throttle import Throttle

EVENTS = ("merge_requests_events", "note_events", "issues_events", "push_events")
_GROUP_EVENTS = ("member_events", "subgroup_events", "project_events")


@dataclass(frozen=True)
class Place:
    """A project or a group."""

    name: str
    is_group: bool = False

    @property
    def path(self) -> str:
        return f"/{'groups' if self.is_group else 'projects'}/{escaped(self.name)}"

    @property
    def ancestors(self) -> list["Place"]:
        parts = self.name.split("/")
        return [Place("/".join(parts[:depth]), is_group=True) for depth in range(1, len(parts))]


def hook_name(login: str) -> str:
    """By this a hook is known once its URL has changed, and told from another instance's."""
    return f"coralbot ({login})"


class Admin:
    def __init__(self, access: GitLabAccess) -> None:
        self._api = Api(access, Throttle(()))
        self._people = People(self._api, is_the_bot=False)

    def login(self) -> str:
        return self._people.me.username

    def token(self) -> replies.Token | None:
        """None where the server will not describe it."""
        return self._api.find("/personal_access_tokens/self", replies.Token)

    def joined(self, level: int = replies.REPORTER) -> list[Place]:
        placed = Projects(self._api, self._people, is_members_only=True).joined(level)
        return _unarchived([each.project for each in placed])

    def place(self, name: str) -> Place | None:
        if "/" in name and (project := self._api.find(Place(name).path, replies.Project)):
            return Place(project.path_with_namespace)
        group = self._api.find(Place(name, is_group=True).path, replies.Namespace, with_projects="false")
        return Place(group.full_path, is_group=True) if group else None

    def projects_in(self, group: Place) -> list[Place]:
        query = {"include_subgroups": "true", "with_shared": "false"}
        return _unarchived(self._api.get_all(f"{group.path}/projects", list[replies.Project], None, **query))

    def sends_group_hooks(self, group: Place) -> bool:
        """The free tier accepts a group hook and never sends it. It does refuse epics, of the same tier."""
        return self._api.find(f"{group.path}/epics", list[object], per_page=1) is not None

    def hooks(self, place: Place) -> list[replies.Hook] | None:
        """None where the token is not a project's Maintainer's, or a group's Owner's."""
        return self._api.find(f"{place.path}/hooks", list[replies.Hook], per_page=100)

    def recent_attempts(self, place: Place, hook: replies.Hook) -> list[replies.Attempt]:
        """Newest first."""
        attempts = self._api.find(f"{place.path}/hooks/{hook.id}/events", list[replies.Attempt])
        return sorted(attempts or [], key=lambda attempt: -attempt.id)

    def put_hook(self, place: Place, old: replies.Hook | None, name: str, url: str, secret: str) -> None:
        events = dict.fromkeys(EVENTS + _GROUP_EVENTS if place.is_group else EVENTS, True)
        body = {"name": name, "url": url, "token": secret, "enable_ssl_verification": True, **events}
        verb, path = ("PUT", f"{place.path}/hooks/{old.id}") if old else ("POST", f"{place.path}/hooks")
        self._api.write(verb, path, body, replies.Created)


def _unarchived(projects: list[replies.Project]) -> list[Place]:
    return [Place(project.path_with_namespace) for project in projects if not project.archived]
