"""One client on several threads, against a sandbox that has latency."""

import threading
from concurrent.futures import ThreadPoolExecutor

from coralbot.domain import Repo
from tests.forges.bench import HOST


def test_threads_of_several_tenants_each_get_their_own_replies(bench):
    homes = [bench.site.add_repo(f"owner-{n}/shop", ["dev-1"]) for n in range(3)]
    pulls = [
        bench.site.open_pull(home, n, "dev-1", "Tidy", "", [f"{home.id}/{n}.py"])
        for home in homes
        for n in range(1, 5)
    ]
    bench.site.latency = 0.01

    def read_and_comment(pull):
        forge = bench.host.forge(bench.site.tenant_of(pull.repo))
        found = forge.pull_request(Repo(pull.repo.full_name, HOST, pull.repo.id), pull.number)
        forge.post_comment(found, " ".join(found.change.files))

    with ThreadPoolExecutor(len(pulls)) as pool:
        list(pool.map(read_and_comment, pulls))

    assert [[comment.body for comment in pull.comments] for pull in pulls] == [pull.files for pull in pulls]
    assert sum("access_tokens" in request for request in bench.requests) <= len(homes)


def test_the_requests_of_one_client_overlap(bench):
    bench.forge.repo_labels(bench.repo)
    all_arrived = threading.Barrier(4, timeout=60)
    bench.tamper = lambda response: all_arrived.wait() and None

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(bench.forge.repo_labels, [bench.repo] * 4)) == [{}] * 4
