"""The bot's record of whom it named, as training and the gate need it."""

from coralbot.storage.instance import Instance
from coralbot.storage.snapshots import Named
from coralbot.storage.tenants import DataFolder


def read_named(data: DataFolder, tenant: str) -> Named:
    named: Named = {}
    sql = "SELECT repo, number, person, min(at) FROM named WHERE tenant = ? GROUP BY 1, 2, 3"
    for repo, number, person, at in Instance.inspect(data).db.execute(sql, (tenant,)):
        named.setdefault(repo, {}).setdefault(number, {})[person] = at
    return named
