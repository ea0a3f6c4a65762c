"""Everything that the servers hold, byte for byte: equal contents mean that nothing changed."""

from collections import Counter
from typing import Iterable

from application import App
from servers import Row

Contents = Counter[Row]


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def table_contents(app: App, databases: Iterable[str] = ()) -> Contents:
    """(table, value, ...) for each row. As text, a FLOAT would be rounded and a repeated hour blurred."""
    exact = {"float": "{} * 1e0", "timestamp": "UNIX_TIMESTAMP({})"}
    tables: dict[str, list[str]] = {}
    for database in (app.database, *databases):
        for table, column, kind in app.sql("""SELECT TABLE_NAME, COLUMN_NAME, DATA_TYPE FROM information_schema.COLUMNS
                WHERE TABLE_SCHEMA = %s ORDER BY ORDINAL_POSITION""", database):
            value = exact.get(kind, "{}").format(quoted(column))
            tables.setdefault(f"{database}.{quoted(table)}", []).append(f"CAST({value} AS BINARY)")
    return Counter((table, *row) for table, values in tables.items()
                   for row in app.sql(f"SELECT {', '.join(values)} FROM {table}"))


def cache_contents(app: App, databases: Iterable[int] = (0,)) -> Contents:
    """(database, key, whether it expires, member, score) for each member."""
    found: Contents = Counter()
    for database in databases:
        with app.cache.connect(database) as client:
            keys = client.keys()
            pipeline = client.pipeline(transaction=False)
            for key in keys:
                pipeline.pttl(key)
                pipeline.zunion([key], withscores=True)  # It reads plain sets too.
            replies = pipeline.execute()
            for key, lifetime, members in zip(keys, replies[::2], replies[1::2]):
                found.update((database, key, lifetime >= 0, *member) for member in members)
    return found


def contents(app: App) -> Contents:
    return table_contents(app) + cache_contents(app)


def assert_same_contents(found: Contents, wanted: Contents) -> None:
    lost, gained = list(wanted - found), list(found - wanted)
    assert not lost and not gained, f"{len(lost)} lost {lost[:4]}\n{len(gained)} gained {gained[:4]}"[:4000]
