"""The REST endpoints about installations, repositories and people."""

import base64
from typing import ClassVar

from flask import Response, abort, request
from flask.typing import ResponseReturnValue

from coralbot.domain.sync import TenantStatus
from coralbot.sandbox.github.access import REPO, Endpoints, page
from coralbot.sandbox.github.shapes import Json, blob_sha, email_of
from coralbot.sandbox.state import DEFAULT_BRANCH, Owner, Repo

_OTHER_RULE_FLAGS = (
    "dismiss_stale_reviews_on_push",
    "require_last_push_approval",
    "required_review_thread_resolution",
)


class AccountsApi(Endpoints):
    routes: ClassVar[dict[str, str]] = {
        "list_installations": "GET /app/installations",
        "get_installation": "GET /app/installations/<int:installation>",
        "create_token": "POST /app/installations/<int:installation>/access_tokens",
        "get_rate_limit": "GET /rate_limit",
        "list_installation_repos": "GET /installation/repositories",
        "list_own_repos": "GET /user/repos",
        "get_user": "GET /users/<login>",
        "get_user_by_id": "GET /user/<int:number>",
        "get_team": "GET /orgs/<org>/teams/<slug>",
        "list_team_members": "GET /orgs/<org>/teams/<slug>/members",
        "get_repo": f"GET {REPO}",
        "get_repo_installation": f"GET {REPO}/installation",
        "check_collaborator": f"GET {REPO}/collaborators/<login>",
        "list_rules": f"GET {REPO}/rules/branches/<path:branch>",
        "get_permission": f"GET {REPO}/collaborators/<login>/permission",
        "get_content": f"GET {REPO}/contents/<path:path>",
        "get_blob": f"GET {REPO}/git/blobs/<sha>",
        "list_commits": f"GET {REPO}/commits",
    }

    def list_installations(self) -> Response:
        granted = {"permissions": self._access.permissions}
        return page(self._installed(), lambda owner: {**self._shapes.installation(owner), **granted})

    def get_installation(self, installation: int) -> Json:
        owner = next((owner for owner in self._installed() if owner.id == installation), None)
        return self._shapes.installation(owner or abort(404, "Not Found"))

    def create_token(self, installation: int) -> ResponseReturnValue:
        owner = next((owner for owner in self._installed() if owner.id == installation), None)
        return self._access.mint(owner or abort(404, "Not Found")), 201

    def get_rate_limit(self) -> Json:
        core, graphql = map(self._access.describe_quota, ["core", "graphql"])
        return {"resources": {"core": core, "search": core, "graphql": graphql}, "rate": core}

    def list_installation_repos(self) -> Response:
        owner = self._access.caller or abort(403, "You must authenticate with an installation access token")
        repos = [repo for repo in self._state.repos.values() if repo.owner is owner]
        return page(repos, self._shapes.repo, "repositories")

    def list_own_repos(self) -> Response:
        if self._access.caller:
            abort(403, "Resource not accessible by integration")
        return page(list(self._state.repos.values()), self._shapes.repo)

    def get_user(self, login: str) -> Json:
        return self._shapes.profile(self._state.find_user(login) or abort(404, "Not Found"))

    def get_user_by_id(self, number: int) -> Json:
        user = next((user for user in self._state.users.values() if user.id == number), None)
        return self._shapes.profile(user or abort(404, "Not Found"))

    def get_team(self, org: str, slug: str) -> Json:
        return self._shapes.team(self._owner_of_team(org, slug), slug)

    def list_team_members(self, org: str, slug: str) -> Response:
        members = self._owner_of_team(org, slug).teams[slug]
        return page(sorted(members, key=lambda user: user.id), self._shapes.user)

    def get_repo(self, repo: Repo) -> Json:
        return {**self._shapes.repo(repo), "network_count": 0, "subscribers_count": 0}

    def get_repo_installation(self, repo: Repo) -> Json:
        return self.get_installation(repo.owner.id)

    def check_collaborator(self, repo: Repo, login: str) -> ResponseReturnValue:
        user = self._state.find_user(login)
        return ("", 204) if user in repo.collaborators | repo.readers else abort(404, "Not Found")

    def list_rules(self, repo: Repo, branch: str) -> Response:
        """List the rules of rulesets, which do not include classic branch protection."""
        is_required = branch in repo.code_owner_branches and self._github.uses_rulesets
        parameters = {
            **dict.fromkeys(_OTHER_RULE_FLAGS, False),
            "require_code_owner_review": True,
            "required_approving_review_count": 1,
        }
        rules: list[Json] = [{"type": "deletion"}, {"type": "pull_request", "parameters": parameters}]
        return page(rules if is_required else [], lambda rule: rule)

    def get_permission(self, repo: Repo, login: str) -> Json:
        user = self._state.find_user(login) or abort(404, f"{login} is not a user")
        can_read = user in repo.readers or not repo.is_private
        role = "write" if user in repo.collaborators else "read" if can_read else "none"
        shape = self._shapes.user(user) or {}
        return {"permission": role, "role_name": role, "user": {**shape, "role_name": role}}

    def get_content(self, repo: Repo, path: str) -> Json:
        self._access.need("contents")
        files = repo.files.get(request.args.get("ref", DEFAULT_BRANCH), {})
        return self._shapes.content(repo, path, files[path]) if path in files else abort(404, "Not Found")

    def get_blob(self, repo: Repo, sha: str) -> Json:
        blobs = {blob_sha(content): content for files in repo.files.values() for content in files.values()}
        content = blobs.get(sha) or abort(404, "Not Found")
        identity = {"sha": sha, "node_id": sha, "url": request.url, "size": len(content)}
        return {**identity, "encoding": "base64", "content": base64.encodebytes(content).decode()}

    def list_commits(self, repo: Repo) -> Response:
        """List one commit for each collaborator."""
        address = request.args.get("author", "").lower()
        self._access.need("contents")
        authors = [user for user in repo.collaborators if address in ("", email_of(user))]
        return page(authors, lambda author: self._shapes.commit(repo, author))

    def _owner_of_team(self, org: str, slug: str) -> Owner:
        self._access.need("members")
        owner = self._state.owners.get(org.lower())
        if owner is None or slug not in owner.teams or self._access.caller not in (None, owner):
            abort(404, "Not Found")
        return owner

    def _installed(self) -> list[Owner]:
        return [owner for owner in self._state.owners.values() if owner.standing is not TenantStatus.REMOVED]
