"""The sandbox's pull requests and issues as GitHub's JSON, with every field that its schemas require."""

from dataclasses import replace
from urllib.parse import quote

from coralbot.sandbox.github.shapes import (
    API_PATH,
    NO_SHA,
    AccountShapes,
    Json,
    association_of,
    head_sha,
    iso,
    links,
    updated_at,
)
from coralbot.sandbox.state import Comment, Issue, IssueEvent, Label, Pull, Repo, Review, ReviewRequest, User

_PULL_LINKS = "comments commits diff issue patch review_comment review_comments statuses"
_LABEL_COLOUR = "ededed"
_REACTIONS = "total_count +1 -1 laugh confused heart hooray eyes rocket"


class Shapes(AccountShapes):
    def issue(self, issue: Issue) -> Json:
        identity = self._numbered(issue, "issues", "pull" if isinstance(issue, Pull) else "issues")
        shape = {
            **identity,
            **links(identity, "comments events labels"),
            **self._issue_fields(issue),
            "repository_url": f"{self.origin}{API_PATH}/repos/{issue.repo.full_name}",
            "reactions": _reactions(identity),
        }
        if issue.parent:
            shape["parent_issue_url"] = self._numbered(issue.parent, "issues", "issues")["url"]
        if isinstance(issue, Pull):
            pull = self._numbered(issue, "pulls", "pull")
            shape["pull_request"] = {
                "url": pull["url"],
                "html_url": pull["html_url"],
                **links(pull, "diff patch"),
            }
        return shape

    def pull(self, pull: Pull) -> Json:
        identity = self._numbered(pull, "pulls", "pull")
        urls = links(identity, _PULL_LINKS)
        hrefs = {"self": identity["url"], "html": identity["html_url"], **urls}
        additions, deletions = pull.lines_changed(*pull.files)
        return {
            **identity,
            **urls,
            **self._issue_fields(pull),
            **dict.fromkeys(["auto_merge", "merge_commit_sha", "mergeable", "merged_by"]),
            "additions": additions,
            "deletions": deletions,
            "changed_files": len(pull.files) if pull.is_diff_ready else 0,
            "_links": {name.removesuffix("_url"): {"href": url} for name, url in hrefs.items()},
            "base": self._branch(pull.repo, pull.base_branch, NO_SHA),
            "head": self._branch(_head_repo(pull), pull.head_branch, head_sha(pull)),
            "draft": pull.is_draft,
            "merged": pull.is_merged,
            "merged_at": iso(pull.closed_at) if pull.is_merged else None,
            "mergeable_state": "unknown",
            "maintainer_can_modify": False,
            "commits": 1,
            "review_comments": len(pull.review_comments),
            "requested_reviewers": [self.user(user) for user in pull.requested],
            "requested_teams": [self.team_summary(pull.repo.owner, slug) for slug in pull.requested_teams],
        }

    def file(self, pull: Pull, path: str) -> Json:
        url = f"{self.origin}/{pull.repo.full_name}/blob/{head_sha(pull)}/{quote(path)}"
        return {
            **dict.fromkeys(["blob_url", "contents_url", "raw_url"], url),
            **dict.fromkeys(["additions", "changes"], 1),
            **({"patch": pull.patches[path]} if path in pull.patches else {}),
            **({"previous_filename": pull.renamed_from[path]} if path in pull.renamed_from else {}),
            "deletions": 0,
            "filename": path,
            "sha": head_sha(pull),
            "status": "renamed" if path in pull.renamed_from else "modified",
        }

    def label(self, repo: Repo, label: Label) -> Json:
        path = f"{repo.full_name}/labels/{quote(label.name)}"
        return {
            **self._identity(label.id, f"repos/{path}", path),
            "name": label.name,
            "description": label.description,
            "color": _LABEL_COLOUR,
            "default": False,
            "archived_at": iso(label.archived_at),
            "archived_by": None,
        }

    def issue_events(self, issue: Issue) -> list[Json]:
        events = [self._event(issue, event, event.event) for event in issue.events]
        for shape, event in zip(events, issue.events, strict=True):
            if event.label_name:
                shape["label"] = {"name": event.label_name, "color": _LABEL_COLOUR}
        for each in issue.review_requests if isinstance(issue, Pull) else []:
            name = "review_request_removed" if each.is_removal else "review_requested"
            shape = self._event(issue, each, name)
            shape["review_requester"] = self.user(each.user)
            shape["requested_reviewer"] = self.user(each.reviewer)
            events.append(shape)
        return sorted(events, key=lambda shape: shape["id"])

    def reaction(self, comment: Comment, user: User, content: str) -> Json:
        identity = {"id": comment.id, "node_id": f"reaction-{comment.id}"}
        return {
            **identity,
            "user": self.user(user),
            "content": content,
            "created_at": iso(comment.created_at),
        }

    def review(self, pull: Pull, review: Review) -> Json:
        return {
            **self._on_pull(pull, review.id, f"{pull.number}/reviews"),
            **({"submitted_at": iso(review.submitted_at)} if review.submitted_at else {}),
            "user": self.user(review.user),
            "state": review.state,
            "body": review.body,
            "author_association": association_of(pull.repo, review.user),
        }

    def review_comment(self, pull: Pull, comment: Comment) -> Json:
        identity = self._on_pull(pull, comment.id, "comments")
        return {
            **identity,
            **self._comment_fields(pull.repo, identity, comment),
            **dict.fromkeys(["line", "original_line", "position", "original_position"], 1),
            **dict.fromkeys(["pull_request_review_id", "start_line", "original_start_line", "start_side"]),
            "original_commit_id": head_sha(pull),
            "diff_hunk": "@@ -0,0 +1 @@",
            "path": next(iter(pull.files), "README.md"),
            "side": "RIGHT",
        }

    def comment(self, issue: Issue, comment: Comment) -> Json:
        name = issue.repo.full_name
        page = f"{name}/issues/{issue.number}#issuecomment-{comment.id}"
        identity = self._identity(comment.id, f"repos/{name}/issues/comments/{comment.id}", page)
        return {
            **identity,
            **self._comment_fields(issue.repo, identity, comment),
            "issue_url": self._numbered(issue, "issues", "issues")["url"],
            "performed_via_github_app": None,
        }

    def _event(self, issue: Issue, event: IssueEvent | ReviewRequest, word: str) -> Json:
        name = issue.repo.full_name
        page = f"{name}/issues/{issue.number}#event-{event.id}"
        return {
            **self._identity(event.id, f"repos/{name}/issues/events/{event.id}", page),
            **dict.fromkeys(["commit_id", "commit_url", "performed_via_github_app"]),
            "actor": self.user(event.user),
            "event": word,
            "created_at": iso(event.created_at),
        }

    def _numbered(self, issue: Issue, api_folder: str, page_folder: str) -> Json:
        name, number = issue.repo.full_name, issue.number
        api_path = f"repos/{name}/{api_folder}/{number}"
        return self._identity(issue.id, api_path, f"{name}/{page_folder}/{number}")

    def _on_pull(self, pull: Pull, number: int, api_folder: str) -> Json:
        name = pull.repo.full_name
        page = f"{name}/pull/{pull.number}#{number}"
        identity = self._identity(number, f"repos/{name}/pulls/{api_folder}/{number}", page)
        pull_url = self._numbered(pull, "pulls", "pull")["url"]
        hrefs = {"self": identity["url"], "html": identity["html_url"], "pull_request": pull_url}
        return {
            **identity,
            "_links": {name: {"href": url} for name, url in hrefs.items()},
            "pull_request_url": pull_url,
            "commit_id": head_sha(pull),
        }

    def _issue_fields(self, issue: Issue) -> Json:
        return {
            **dict.fromkeys(["active_lock_reason", "assignee", "milestone"]),
            "number": issue.number,
            "title": issue.title,
            "body": issue.body or None,
            "user": self.user(issue.user),
            "state": "open" if issue.closed_at is None else "closed",
            "created_at": iso(issue.created_at),
            "updated_at": iso(updated_at(issue)),
            "closed_at": iso(issue.closed_at),
            "comments": len(issue.comments),
            "author_association": association_of(issue.repo, issue.user),
            "assignees": [self.user(user) for user in issue.assignees],
            "labels": [self.label(issue.repo, label) for label in issue.labels],
            "locked": issue.is_locked,
        }

    def _comment_fields(self, repo: Repo, identity: Json, comment: Comment) -> Json:
        return {
            "created_at": iso(comment.created_at),
            "updated_at": iso(comment.edited_at or comment.created_at),
            "user": self.user(comment.user),
            "body": comment.body,
            "author_association": association_of(repo, comment.user),
            "reactions": _reactions(identity),
        }

    def _branch(self, repo: Repo, name: str, sha: str) -> Json:
        label = f"{repo.owner.account.login}:{name}"
        return {
            "label": label,
            "ref": name,
            "sha": sha,
            "repo": self.repo(repo),
            "user": self.user(repo.owner.account),
        }


def _head_repo(pull: Pull) -> Repo:
    if not pull.is_from_fork:
        return pull.repo
    # The pull request's id is one that no repository has.
    return replace(pull.repo, id=pull.id, full_name=f"{pull.repo.full_name}-fork")


def _reactions(identity: Json) -> Json:
    return {"url": f"{identity['url']}/reactions", **dict.fromkeys(_REACTIONS.split(), 0)}
