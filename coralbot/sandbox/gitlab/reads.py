"""The REST endpoints that read."""

from datetime import datetime
from typing import TypeVar
from urllib.parse import unquote

from flask import Response, request

from coralbot.sandbox.gitlab.access import DEVELOPER, GUEST, Gate, GitLabBase, Json, page, refuse
from coralbot.sandbox.gitlab.shapes import GHOST, MAX_FILES, Shapes
from coralbot.sandbox.state import DEFAULT_BRANCH, Issue, Owner, Pull, Repo, User

Listed = TypeVar("Listed", bound=Issue)

# As before GitLab 18.0.
MAX_PAGE_OF_DIFFS = 30


class Reads:
    def __init__(self, gitlab: GitLabBase, gate: Gate) -> None:
        self._gitlab = gitlab
        self._gate = gate
        self._state = gitlab.state
        self._shapes = Shapes(gitlab)

    def get_own_user(self) -> Json:
        return self.get_user(self._state.bot.id)

    def get_user(self, user_id: int) -> Json:
        user = None if user_id == GHOST.id else self._user(user_id)
        return {**self._shapes.user(user), "bot": user is not None and user.is_bot}

    def list_users(self) -> Response:
        """Search users. Everyone's public address is their login at example.com."""
        login = request.args.get("username") or request.args["search"].lower().removesuffix("@example.com")
        user = self._state.find_user(login)
        return page([user] if user else [], self._shapes.user)

    def get_version(self) -> Json:
        return {"version": "{}.{}.0-ee".format(*self._gitlab.version)}

    def get_group(self, id: str) -> Json:
        path, is_private = self._group(id)
        return {**self._shapes.group(path), "visibility": "private" if is_private else "public"}

    def list_group_projects(self, id: str) -> Response:
        path, is_deep = unquote(id), request.args.get("include_subgroups") == "true"
        repos = [x for x in self._under(path) if is_deep or x.full_name.count("/") == path.count("/") + 1]
        return page(repos, lambda repo: self._shapes.project(repo, self._own_level(repo)))

    def list_group_members(self, id: str) -> Response:
        top, _, slug = self._group(id)[0].lower().partition("/")
        members = self._owner(top).teams.get(slug, set() if slug else {self._state.bot})
        return page(_by_id(members), lambda user: self._shapes.member(user, DEVELOPER))

    def get_group_member(self, id: str, user_id: int) -> Json:
        user, owner = self._user(user_id), self._owner(id)
        self._gate.admit_token(owner)
        return self._member(user, self._gitlab.level_in_group(owner, user))

    def list_projects(self) -> Response:
        min_level = request.args.get("min_access_level", GUEST, type=int)
        is_narrowed = "min_access_level" in request.args or request.args.get("membership") == "true"
        repos = [
            repo
            for repo in sorted(self._state.repos.values(), key=lambda repo: repo.id)
            if self._own_level(repo) >= min_level or not (repo.is_private or is_narrowed)
        ]
        return page(repos, lambda repo: self._shapes.project(repo, self._own_level(repo)))

    def get_project(self, id: str) -> Json:
        repo = self._gate.project(id, GUEST)
        return self._shapes.project(repo, self._own_level(repo))

    def list_members(self, id: str) -> Response:
        repo = self._gate.project(id, GUEST)
        members = _by_id(repo.collaborators | repo.readers)
        return page(members, lambda user: self._shapes.member(user, self._gitlab.level(repo, user)))

    def list_all_members(self, id: str) -> Response:
        repo, asked = self._gate.project(id, GUEST), request.args.get("user_ids")
        users = [x for x in self._state.users.values() if not asked or str(x.id) in asked.split(",")]
        search = request.args.get("query", "").lower()
        members = [x for x in users if search in x.login.lower() and self._listed_level(repo, x)]
        return page(members, lambda user: self._shapes.member(user, self._gitlab.level(repo, user)))

    def get_member(self, id: str, user_id: int) -> Json:
        repo, user = self._gate.project(id, GUEST), self._user(user_id)
        return self._member(user, self._listed_level(repo, user))

    def list_project_users(self, id: str) -> Response:
        repo = self._gate.project(id, GUEST)
        return page([x for x in self._state.users.values() if self._gitlab.level(repo, x)], self._shapes.user)

    def list_protected_branches(self, id: str) -> Response:
        names = sorted(self._gate.project(id).code_owner_branches)
        is_required = not self._gitlab.is_free_tier
        return page(names, lambda name: {"name": name, "code_owner_approval_required": is_required})

    def get_file(self, id: str, file_path: str) -> Response:
        ref = request.args.get("ref", "HEAD")
        files = self._gate.project(id).files.get(DEFAULT_BRANCH if ref == "HEAD" else ref, {})
        if unquote(file_path) not in files:
            refuse(404, "404 File Not Found")
        return Response(files[unquote(file_path)], mimetype="text/plain")

    def list_labels(self, id: str) -> Response:
        return page(self._gate.project(id).labels, self._shapes.label)

    def list_issues(self, id: str) -> Response:
        issues = [each for each in self._gate.project(id).issues.values() if not isinstance(each, Pull)]
        iids = request.args.getlist("iids[]", type=int)
        return page(_filter_and_sort([x for x in issues if not iids or x.number in iids]), self._shapes.issue)

    def list_pulls(self, id: str) -> Response:
        pulls = [each for each in self._gate.project(id).issues.values() if isinstance(each, Pull)]
        return page(_filter_and_sort(pulls), self._shapes.listed_pull)

    def get_pull(self, id: str, iid: int) -> Json:
        return self._shapes.pull(self._gate.pull(id, iid))

    def list_diffs(self, id: str, iid: int) -> Response:
        pull = self._gate.pull(id, iid)
        if request.args.get("per_page", 0, type=int) > MAX_PAGE_OF_DIFFS:
            refuse(500, "500 Internal Server Error")
        paths = pull.files[:MAX_FILES] if pull.is_diff_ready else []
        return page(paths, lambda path: self._shapes.diff(pull, path))

    def list_notes(self, id: str, iid: int) -> Response:
        notes = self._shapes.notes(self._gate.pull(id, iid))
        return page(notes if request.args.get("sort") == "asc" else notes[::-1], dict)

    def get_approvals(self, id: str, iid: int) -> Json:
        return self._shapes.approvals(self._gate.pull(id, iid))

    def list_label_events(self, id: str, iid: int) -> Response:
        pull = self._gate.pull(id, iid)
        events = [event for event in pull.events if event.label_name]
        return page(events, lambda event: self._shapes.label_event(pull, event))

    def _group(self, id: str) -> tuple[str, bool]:
        """A group's path, and whether it is private. A private group is not found unless the bot is in it."""
        path = next((x for x, number in self._gitlab.group_ids.items() if str(number) == id), unquote(id))
        top, _, slug = path.lower().partition("/")
        owner = self._owner(top)
        self._gate.admit_token(owner)
        is_private = slug in owner.secret_teams
        exists = not slug or slug in owner.teams or self._under(path)
        if not exists or (is_private and not self._gitlab.has_joined_groups):
            refuse(404, "404 Group Not Found")
        return (path if slug else owner.account.login), is_private

    def _listed_level(self, repo: Repo, user: User) -> int:
        is_hidden = self._gitlab.version < (17, 0) and (repo, user) in self._gitlab.invited
        return 0 if is_hidden else self._gitlab.level(repo, user)

    def _under(self, group: str) -> list[Repo]:
        return [repo for name, repo in self._state.repos.items() if name.startswith(f"{group.lower()}/")]

    def _own_level(self, repo: Repo) -> int:
        return self._gitlab.level(repo, self._state.bot)

    def _member(self, user: User, level: int) -> Json:
        return self._shapes.member(user, level) if level else refuse(404, "404 Not found")

    def _user(self, user_id: int) -> User:
        users = (user for user in self._state.users.values() if user.id == user_id)
        return next(users, None) or refuse(404, "404 User Not Found")

    def _owner(self, id: str) -> Owner:
        owners = (each for name, each in self._state.owners.items() if id.lower() in (name, str(each.id)))
        return next(owners, None) or refuse(404, "404 Group Not Found")


def _by_id(users: set[User]) -> list[User]:
    return sorted(users, key=lambda user: user.id)


def _filter_and_sort(issues: list[Listed]) -> list[Listed]:
    """Apply the request's time bounds, which are inclusive, and its order."""
    after, before = (
        datetime.fromisoformat(request.args.get(name, default)).timestamp()
        for name, default in (("updated_after", "1970-01-01T00:00Z"), ("created_before", "9999-01-01T00:00Z"))
    )
    kept = [x for x in issues if not x.is_deleted and x.updated_at >= after and x.created_at <= before]
    order = request.args.get("order_by", "created_at")
    return sorted(kept, key=lambda x: (getattr(x, order), x.id), reverse=request.args.get("sort") != "asc")
