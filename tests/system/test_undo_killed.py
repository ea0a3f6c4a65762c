"""Repairs killed at seeded moments: a few, or MUTUALD_ROUNDS from MUTUALD_SEED (`make kill-test`)."""

import os
import random
import signal
import threading
from collections import Counter as Tally

from contents import assert_same_contents
from fault_proxy import ANY, WRITE, FaultProxy
from shapes import Cache, Counter, Flag, Shape, Table, World
from support import wait_until

ROUNDS = int(os.environ.get("MUTUALD_ROUNDS") or 12)
SEED = int(os.environ.get("MUTUALD_SEED") or 1)


def kill_a_repair(app, proxy, pattern, skip, delay):
    """Whether the repair died: it may end first. The delay reaches the moments between requests."""
    started = threading.Event()
    killer = threading.Timer(delay, lambda: started.wait() and repair.signal(signal.SIGKILL))
    proxy.arm(lambda *_: (killer.start(), delay or killer.join()), pattern, skip)
    repair = app.start("repair")
    started.set()
    code = repair.wait().code
    proxy.disarm()
    killer.cancel()
    proxy.await_no_links()
    # The server may still be running what it was sent.
    wait_until(lambda: app.sql.value("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE()") == 1)
    assert code in (0, -signal.SIGKILL), repair.err
    return code != 0


def test_undo_brings_back_all_that_a_killed_repair_changed(new_app, cleanup):
    app = new_app(tables=False)
    world = World(app, Shape([Table(storage="not_unique"), Table("followers", "cancel"), Table("following", None,
                             "myisam"), Cache(type="zset"), Cache("following", ttl=True), Flag(), Counter()],
                             repair={"slice": 8}), SEED)
    world.damage()
    damaged = world.contents()
    proxy = FaultProxy(app)
    cleanup.callback(proxy.close)
    last = app.repair()["run"]
    requests = {pattern: proxy.count(pattern) for pattern in (ANY, WRITE)}
    repaired = len(damaged - world.contents())
    app.run("undo", last).expect(0)

    chance = random.Random(SEED)
    kills = Tally()
    while sum(kills.values()) < ROUNDS:
        pattern = chance.choice([ANY, WRITE, WRITE])
        app.configure({"repair": {"workers": chance.choice([1, 4])}})
        died = kill_a_repair(app, proxy, pattern, chance.randrange(requests[pattern]),
                             chance.choice([0, chance.random() / 200]))
        changed = len(damaged - world.contents())
        for run in app.run("history", "--json").expect(0).json:
            if run["kind"] == "repair" and run["run"] > last:
                last = run["run"]
                app.run("undo", last).expect(0)
        assert_same_contents(world.contents(), damaged)
        kills["before any write" if not changed else "half way" if changed < repaired else "near the end"] += died
    print(f"\n{ROUNDS} repairs of seed {SEED} killed and undone: {dict(kills)}")
    assert kills["half way"] > 0
    app.repair()
    world.assert_right()
