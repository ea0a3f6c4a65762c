"""What the tests of Redis counters, pair keys, capped sets and `invalidate` share."""

import random
from collections import Counter
from contextlib import ExitStack
from typing import Any, Iterable

from application import App
from servers import RedisServer, Row

SCRIPT_CALL = r"\r\nEVAL\r\n"


class Site:
    """Rows of (member, owner, time): a fan and an idol in [follow], or a user and a post in [relation likes]."""

    def __init__(self, app: App, relation: bool = False, ids: str = "BIGINT") -> None:
        self.app = app
        self.relation = relation
        app.sql(f"""CREATE TABLE edge (id BIGINT AUTO_INCREMENT PRIMARY KEY, src {ids} NOT NULL, dst {ids} NOT NULL,
            at INT NOT NULL DEFAULT 0, UNIQUE KEY (src, dst), KEY (dst))""")
        app.configure({"follow": None})
        app.configure({"relation likes" if relation else "follow": {"table": "edge", "from": "src", "to": "dst"}})

    def target(self, title: str, **settings: object) -> None:
        self.app.configure({title: {"of": "likes" if self.relation else None, "holds": "incoming", **settings}})

    def owner(self, owner: object) -> str:
        """How the command line names it."""
        return f"dst={owner}" if self.relation else str(owner)

    def add(self, rows: Iterable[Row]) -> None:
        """Each is (owner, member) or (owner, member, time)."""
        self.app.sql.many("INSERT INTO edge (dst, src, at) VALUES (%s, %s, %s)", ((*row, 0)[:3] for row in rows))

    def remove(self, owner: object, member: object) -> None:
        self.app.sql("DELETE FROM edge WHERE dst = %s AND src = %s", owner, member)

    def fill(self, owners: int = 30) -> None:
        """Owners from 1 on, each with 2 to 9 members, whose ids overlap with theirs."""
        chance = random.Random(1)
        self.add((owner, member) for owner in range(1, owners + 1)
                 for member in chance.sample([n for n in range(1, 41) if n != owner], chance.randint(2, 9)))

    def pairs(self) -> set[Row]:
        return set(self.app.sql("SELECT dst, src FROM edge"))

    def counts(self) -> Counter[Any]:
        return Counter(owner for owner, _ in self.pairs())


def dump(*servers: RedisServer, db: int = 0) -> dict[bytes, tuple[Any, int]]:
    """Each key's content, and the whole thousands of seconds that it has left (-1: for ever)."""
    found = {}
    for server in servers:
        with server.connect(db) as client:
            readers: dict[str, Any] = {"string": client.get, "hash": client.hgetall, "set": client.smembers,
                                       "zset": lambda key: dict(client.zrange(key, 0, -1, withscores=True))}
            for kind, read in readers.items():
                for key in client.scan_iter(count=1000, _type=kind):
                    found[key] = read(key), client.ttl(key) // 1000
    return found


def use_least_rights(app: App, cleanup: ExitStack) -> None:
    """On the shared Redis, where a user that stayed would gather the rights of several tests."""
    app.use_least_redis_rights(app.cache)
    cleanup.callback(app.redis.execute_command, "ACL", "DELUSER", "least")
    app.run("doctor").expect(0)
