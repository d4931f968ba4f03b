from coralbot.bot.worker import MAX_ATTEMPTS, STORAGE_RETRY_SECONDS
from coralbot.domain import ForgeKind
from tests.stage import only_on


@only_on(ForgeKind.GITHUB)
def test_a_job_that_meets_a_full_disk_waits_however_long_it_takes(stage):
    stage.load_history()
    graph = stage.worker._dispatch._tenants.tenant(stage.tenant).graph
    graph.db.execute("VACUUM")
    graph.db.execute("PRAGMA max_page_count = 1")
    pull = stage.open_pull(body="A long description. " * 2_000)
    for _ in range(MAX_ATTEMPTS + 2):
        stage.wait_out(STORAGE_RETRY_SECONDS)
    assert [job.attempts for job in stage.jobs.pending()] == [0] and "disk is full" in stage.status()

    graph.db.execute("PRAGMA max_page_count = 1000000")
    stage.wait_out(STORAGE_RETRY_SECONDS)
    assert len(pull.comments) == 1 and stage.graph.describe() == graph.describe()
