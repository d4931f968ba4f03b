import sqlite3

import pytest

from coralbot.storage.damage import is_database_fault
from coralbot.storage.database import Mode, Table, as_record, open_database, transaction
from coralbot.storage.state.schema import migrations
from coralbot.storage.state.suggestions import Abstention


def test_a_missing_table_is_an_error_and_is_never_created():
    db = open_database(None, migrations)
    table = Table(db, "misspelt")
    for use in (lambda: table.insert({"name": "bug"}), table.select, table.delete_where):
        with pytest.raises(sqlite3.OperationalError, match="no such table"):
            use()
    assert "misspelt" not in db.table_names()


def test_inner_transactions_and_table_writes_roll_back_with_the_outer_transaction():
    db = open_database(None, migrations)
    table = Table(db, "forecast_failures")
    with pytest.raises(KeyError), transaction(db):
        with transaction(db):
            table.insert({"tenant": "acme", "cause": "timeout"})
        assert table.first(tenant="acme")
        raise KeyError
    assert table.select() == []


def test_text_that_cannot_be_decoded_is_a_fault_of_the_database():
    """Python raises this error itself, so it has none of SQLite's error codes."""
    with pytest.raises(sqlite3.OperationalError) as raised:
        open_database(None, migrations).execute("SELECT CAST(x'ff' AS TEXT)").fetchone()
    assert is_database_fault(raised.value)


def test_a_new_column_breaks_neither_writing_nor_reading():
    db = open_database(None, migrations)
    db.execute("ALTER TABLE abstentions ADD COLUMN later TEXT")
    record, table = Abstention("acme/shop", 7, True, "DRAFT", 100), Table(db, "abstentions")
    table.insert({"tenant": "acme", **record._asdict()})
    assert as_record(table.first(number=7), Abstention) == record


@pytest.mark.parametrize("mode", [Mode.EXISTING, Mode.READ_ONLY])
def test_a_missing_file_reads_as_empty_and_is_not_created(tmp_path, mode):
    db = open_database(tmp_path / "coralbot.db", migrations, mode)
    assert Table(db, "decisions").select() == []
    assert list(tmp_path.iterdir()) == []
