"""The requests that setup and doctor send to GitLab, about the token, memberships and hooks."""

from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode, urlsplit

from coralbot.config.forges import GitLabAccess
from coralbot.forges.errors import Refused
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.api import Api, MissingPermission
from coralbot.forges.gitlab.names import escaped
from coralbot.forges.gitlab.people import GitLabUsers
from coralbot.forges.gitlab.projects import Projects
from coralbot.forges.http import Shape, Throttle

EVENTS = ("merge_requests_events", "note_events", "issues_events", "push_events")
# Only such hooks report that an issue has turned confidential.
_CONFIDENTIAL_EVENTS = ("confidential_issues_events",)
_GROUP_EVENTS = ("member_events", "subgroup_events", "project_events")


@dataclass(frozen=True)
class HookTarget:
    """A project or a group."""

    name: str
    is_group: bool = False

    @property
    def path(self) -> str:
        return f"/{'groups' if self.is_group else 'projects'}/{escaped(self.name)}"

    @property
    def ancestors(self) -> list["HookTarget"]:
        parts = self.name.split("/")
        return [HookTarget("/".join(parts[:depth]), is_group=True) for depth in range(1, len(parts))]


def hook_name(login: str) -> str:
    """Return the name that identifies this bot's hook, even after its URL has changed."""
    return f"coralbot ({login})"


def url_with_name(url: str, name: str) -> str:
    """Add the hook's name to its URL, for servers on which a hook cannot have a name."""
    return f"{url}?{urlencode({'name': name})}"


def name_of(hook: schemas.Hook) -> str:
    return hook.name or dict(parse_qsl(urlsplit(hook.url).query)).get("name", "")


def leads_to_a_bot(hook: schemas.Hook) -> bool:
    return urlsplit(hook.url).path.endswith("/webhooks/gitlab")


class Admin:
    """The client for checking a token and managing hooks."""

    def __init__(self, access: GitLabAccess) -> None:
        self._api = Api(access, Throttle(()))
        self._people = GitLabUsers(self._api, is_the_bot=False)
        self._projects = Projects(self._api, self._people, is_members_only=True)

    def login(self) -> str:
        return self._people.me.username

    def token(self) -> schemas.Token | None:
        """Describe the token, or return None if the server will not."""
        return self._find("/personal_access_tokens/self", schemas.Token)

    def joined(self, level: int = schemas.REPORTER) -> list[HookTarget]:
        """List the unarchived projects in which the account has at least this access level."""
        return _unarchived([each.project for each in self._projects.joined(level)])

    def refusals(self) -> dict[str, str]:
        """Why a top-level group refuses the token, for each that is listed and does."""
        samples = {each.name.partition("/")[0]: each.project for each in self._projects.joined()}
        refusals = dict(self._projects.refusals)
        for group, project in samples.items():
            try:
                self._api.get(f"/projects/{project.id}", schemas.Created)
            except (Refused, MissingPermission) as refusal:
                refusals[group] = str(refusal)
        return refusals

    def place(self, name: str) -> HookTarget | None:
        """Find the project or group with this path."""
        if "/" in name and (project := self._api.find(HookTarget(name).path, schemas.Project)):
            return HookTarget(project.path_with_namespace)
        group = self._api.find(HookTarget(name, is_group=True).path, schemas.Namespace, with_projects="false")
        return HookTarget(group.full_path, is_group=True) if group else None

    def projects_in(self, group: HookTarget) -> list[HookTarget]:
        query = {"include_subgroups": "true", "with_shared": "false"}
        return _unarchived(self._api.get_all(f"{group.path}/projects", list[schemas.Project], None, **query))

    def sends_group_hooks(self, group: HookTarget) -> bool:
        """Whether the group's tier sends group hooks.

        The free tier accepts one and never sends it, so this asks for epics, which that tier refuses.
        """
        return self._find(f"{group.path}/epics", list[object], per_page=1) is not None

    def hooks(self, place: HookTarget) -> list[schemas.Hook] | None:
        """List the hooks, or return None unless the token is a project Maintainer's or a group Owner's."""
        return self._find(f"{place.path}/hooks", list[schemas.Hook], per_page=100)

    def recent_attempts(self, place: HookTarget, hook: schemas.Hook) -> list[schemas.HookAttempt] | None:
        """List deliveries, newest first, or return None if the server cannot, as before 17.3."""
        attempts = self._find(f"{place.path}/hooks/{hook.id}/events", list[schemas.HookAttempt])
        return None if attempts is None else sorted(attempts, key=lambda attempt: -attempt.id)

    def keeps_hook_names(self) -> bool:
        return not self._api.is_older_than(17, 1)

    def put_hook(self, place: HookTarget, old: schemas.Hook | None, name: str, url: str, secret: str) -> None:
        group_events = _GROUP_EVENTS if place.is_group else ()
        events = dict.fromkeys(EVENTS + _CONFIDENTIAL_EVENTS + group_events, True)
        body = {"name": name, "url": url, "token": secret, "enable_ssl_verification": True, **events}
        verb, path = ("PUT", f"{place.path}/hooks/{old.id}") if old else ("POST", f"{place.path}/hooks")
        self._api.write(verb, path, body, schemas.Created)

    def _find(self, path: str, shape: type[Shape], **query: object) -> Shape | None:
        """Like `Api.find`, but also return None for a missing permission, which the bot never needs."""
        try:
            return self._api.find(path, shape, **query)
        except MissingPermission:
            return None


def _unarchived(projects: list[schemas.Project]) -> list[HookTarget]:
    return [HookTarget(project.path_with_namespace) for project in projects if not project.archived]
