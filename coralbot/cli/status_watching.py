"""The lines of `status` about a tenant's standing, its repositories and their backfill."""

from typing import Any

MAX_REPOS_SHOWN = 10


def watching_lines(tenant: dict[str, Any]) -> list[str]:
    if tenant["standing"] == "removed":
        if tenant["purge_at"]:
            return [f"uninstalled: its data will be purged after {tenant['purge_at']}"]
        return ["out of reach with the present credentials: its jobs are held, and its data is kept"]
    lines = ["suspended: its jobs are held"] if tenant["standing"] == "suspended" else []
    present = [repo for repo in tenant["repositories"] if repo["state"] != "removed"]
    if present or tenant["standing"]:
        done = sum(repo["backfill"]["state"] == "done" for repo in present)
        lines.append(f"repositories: {len(present):,}, with {done:,} backfilled")
    # Those with something to report come first.
    repos = sorted(
        tenant["repositories"], key=lambda repo: (_is_settled(repo), not repo["backfill"]["cause"])
    )
    lines += [f"  {repo['name']}: {_repo_line(repo)}" for repo in repos[:MAX_REPOS_SHOWN]]
    if len(repos) > MAX_REPOS_SHOWN:
        lines.append(f"  and {len(repos) - MAX_REPOS_SHOWN:,} more; --json lists them all")
    return lines


def _is_settled(repo: dict[str, Any]) -> bool:
    return bool(repo["state"] != "removed" and repo["backfill"]["state"] == "done")


def _repo_line(repo: dict[str, Any]) -> str:
    if repo["state"] == "removed":
        fate = f"will be purged after {repo['purge_at']}" if repo["purge_at"] else "is kept"
        return f"out of reach; its data {fate}"
    backfill = repo["backfill"]
    of_total = f" of {backfill['total']:,}" if backfill["total"] and backfill["state"] != "done" else ""
    until = f" until {backfill['resumes_at']}" if backfill["resumes_at"] else ""
    count = f"{backfill['imported']:,}{of_total} pull requests"
    return f"{repo['state']}; backfill {backfill['state']}{until}, {count}"
