"""The page only reads."""

import sqlite3
from contextlib import ExitStack, closing

import pytest

from coralbot.domain import ForgeKind
from coralbot.storage import StorageError
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.read_only import open_read_only
from tests.bot.scenes import opened
from tests.stage import only_on
from tests.webhooks.status_page.client import PAGES

pytestmark = only_on(ForgeKind.GITHUB)


def test_its_connections_refuse_to_write(stage):
    stage.data.tenant(stage.tenant).registry.lineage()
    with open_read_only(stage.data) as read, read.tenant(stage.tenant) as tenant:
        for write in (
            lambda: read.queue.pauses.put(None, 1),
            lambda: read.state.forget_tenant(stage.tenant),
            lambda: tenant.graph.db.execute("DELETE FROM changes"),
            lambda: tenant.trainings.request(ModelKind.REVIEWERS, "a test", 1),
        ):
            with pytest.raises(StorageError, match="readonly"):
                write()


def test_it_neither_waits_for_a_writer_nor_leaves_a_reader_behind(operator, stage):
    stage.load_history()
    url = stage.forge.url_of(opened(stage))
    with ExitStack() as stack:
        paths = list(stage.data.root.rglob("*.db"))
        writers = [stack.enter_context(closing(sqlite3.connect(path, timeout=0))) for path in paths]
        for writer in writers:
            writer.execute("BEGIN IMMEDIATE")
        for page in (*PAGES, "pull"):
            operator.read(page, url=url)
        for writer in writers:
            writer.rollback()
            is_busy, *_ = writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            assert not is_busy
    assert len(writers) == 4


def test_a_damaged_database_gets_a_page_that_names_it(operator, stage):
    (stage.data.tenant("local").folder / "graph.db").write_bytes(b"not a database" * 100)
    assert "tenants/local/graph.db" in operator.read("models", 503, tenant="local")
    assert "No job has failed" in operator.read("queue")
