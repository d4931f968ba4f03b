"""Graphs that an earlier version wrote."""

import re
from dataclasses import replace

import msgspec

from coralbot.domain import WorkItem, relations, words
from coralbot.storage import graph as graph_module
from coralbot.storage.graph import Graph
from coralbot.storage.graph.bulk_reads import newest_event
from coralbot.storage.graph.neighbourhoods import find_query, read_neighbourhood
from tests.changes import API, change, day, graph_of

ITEM = WorkItem("acme/api#7", "登录失败", updated_at=day(0))
HISTORY = [
    change(1, title="WIP修复缓存失效", reviewers=["dev-2"]),
    change(2, body="トークンの検証。Done"),
    change(3, title="Größe ändern", diff="+# 缓存", work_items=(ITEM,)),
    change(4, files=("docs/安装指南.md",)),
    change(5),
]


def forget_migration(graph):
    graph.db.execute("DROP TABLE stale")
    graph.db.execute("DELETE FROM _sqlite_migrations WHERE name = 'mark_east_asian_text_as_stale'")


def revisions(graph):
    return dict(graph.db.execute("SELECT name, revision FROM digests JOIN nodes ON id = node"))


def clear_word_caches():
    words.sentences.cache_clear()
    relations._segment_words.cache_clear()


def test_only_chinese_and_japanese_text_gets_new_words(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(words, "_TOKEN", re.compile(r"[^\W_]+"))
        earlier.setattr(words, "_split_any_script", words._split)
        clear_word_caches()
        old = Graph.open(tmp_path / "graph.db")
        old.put_changes(HISTORY)
        assert {("WORD", "", "wip修复缓存失效"), ("WORD", "", "登录失败")} <= old.describe()
    clear_word_caches()
    forget_migration(old)
    before = revisions(old)

    monkeypatch.setattr(graph_module, "MAX_REDRAWN_AT_ONCE", 2)
    new = Graph.open(tmp_path / "graph.db")
    assert new.describe() == graph_of(HISTORY).describe()
    assert (new.changes(), list(new.work_items())) == (HISTORY, [ITEM])
    assert {number for number, _ in revisions(new).items() - before.items()} == {"1", "2", "4"}


def test_old_digests_gain_unknown_lines_until_their_changes_are_read_again(tmp_path):
    history = [change(n, reviewers=["dev-2", "dev-3"][:n], files=("a.py", "b.py")) for n in range(3)]
    old = Graph.open(tmp_path / "graph.db")
    old.put_changes(history)
    expected = old.db.execute("SELECT node, facts, acts FROM digests").fetchall()
    old.db.conn.create_function("without_lines", 1, lambda facts: facts[:20] + facts[24:])
    old.db.execute("UPDATE digests SET facts = without_lines(facts)")
    old.db.execute("DELETE FROM _sqlite_migrations WHERE name = 'add_lines_to_digests'")

    new = Graph.open(tmp_path / "graph.db")
    assert new.db.execute("SELECT node, facts, acts FROM digests").fetchall() == expected
    assert newest_event(new) == history[-1].reviews[0].at
    new.put_changes([replace(history[1], additions=30, deletions=4)])
    near = read_neighbourhood(new, find_query(new, change(9), day(9)))
    assert (near.lines.tolist(), len(near.reviews.age)) == ([0, 34, 0], 3)


def test_reading_an_old_record_again_adds_the_new_fields_and_keeps_its_diff_and_renames():
    moved = {"files": ("a.py", "b.py"), "renames": (("a.py", "b.py"),), "diff": "+x"}
    stored = change(1, reviewers=["dev-2"], updated_at=day(2), **moved)
    graph, record = graph_of([stored]), msgspec.to_builtins(stored)
    for name in (
        "base_branch",
        "head_branch",
        "is_from_default_branch",
        "is_by_outsider",
        "assignees",
        "is_ignored",
    ):
        del record[name]
    del record["reviews"][0]["is_by_outsider"]
    graph.db.execute("UPDATE changes SET record = ?", [msgspec.json.encode(record).decode()])
    assert graph.change(API, 1) == stored

    graph.put_changes([replace(stored, files=("b.py",), renames=(), diff="", base_branch="main")])
    assert graph.change(API, 1) == replace(stored, base_branch="main")
