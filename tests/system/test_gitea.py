"""A real Gitea: init finds its counters, and a repair and the watch heal them while it is in use."""

import configparser
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from gitea import Gitea, is_obtainable
from programs import mutuald
from support import ROOT, wait_until
from watches import await_right, await_watch, history, needs_binlog

pytestmark = [needs_binlog, pytest.mark.skipif(not is_obtainable(), reason="micromamba is needed to install Gitea")]

USERS = [f"user{number}" for number in range(44)]
REPOSITORIES = [f"boss/repo{number}" for number in range(44)]
PATHS = {"follow": "/user/following/{}", "star": "/user/starred/{}", "watch": "/repos/{}/subscription"}

# For each counter: its relation, the end that it belongs to, and its name in the API.
COUNTERS = {("user", "num_followers"): ("follow", 1, "followers_count"),
            ("user", "num_following"): ("follow", 0, "following_count"),
            ("user", "num_stars"): ("star", 0, "starred_repos_count"),
            ("repository", "num_stars"): ("star", 1, "stars_count"),
            ("repository", "num_watches"): ("watch", 1, "watchers_count")}


class Community:
    """Uses Gitea through its API, and remembers what it did: that is the oracle."""

    def __init__(self, gitea):
        self.gitea = gitea
        self.chance = random.Random(1)
        self.pairs = {relation: set() for relation in PATHS}
        self.requests = 0

    def toggle(self, relation, user, other):
        pairs = self.pairs[relation]
        self.gitea.call("DELETE" if (user, other) in pairs else "PUT", PATHS[relation].format(other), user)
        pairs ^= {(user, other)}
        self.requests += 1

    def act(self):
        relation = self.chance.choice(list(PATHS))
        user, other = self.chance.sample(USERS, 2)
        self.toggle(relation, user, other if relation == "follow" else self.chance.choice(REPOSITORIES))

    def populate(self):
        for user in USERS:
            self.gitea.add_user(user)
        for number, repository in enumerate(REPOSITORIES):
            self.gitea.call("POST", "/user/repos", name=repository.split("/")[1], auto_init=number < 2)
            self.pairs["watch"].add(("boss", repository))
        # Whoever watches because of a push, and then stops, leaves a row that does not count.
        for user, repository in zip(USERS, REPOSITORIES[:2]):
            self.gitea.watch_by_pushing(user, repository)
            self.pairs["watch"].add((user, repository))
        self.toggle("watch", USERS[0], REPOSITORIES[0])
        for _ in range(400):
            self.act()

    @contextmanager
    def traffic(self):
        """Requests go on throughout the block. One that fails fails the test."""
        done = threading.Event()

        def keep_acting():
            while not done.wait(0.02):
                self.act()

        def await_some():
            wanted = self.requests + 10
            wait_until(lambda: self.requests >= wanted or acting.done(), "some requests")

        with ThreadPoolExecutor(1) as pool:
            acting = pool.submit(keep_acting)
            try:
                await_some()
                yield
                await_some()
            finally:
                done.set()
                acting.result()

    def wrong_counters(self):
        """Those for which the API's number is not what we did."""
        shown = {"user": {each["login"]: each for each in self.gitea.call("GET", "/admin/users?limit=50")},
                 "repository": {each["full_name"]: each for each in self.gitea.call("GET", "/user/repos?limit=50")}}
        assert set(shown["user"]) == {"boss", *USERS} and set(shown["repository"]) == set(REPOSITORIES)
        wrong = set()
        for (table, column), (relation, end, field) in COUNTERS.items():
            counts = Counter(pair[end] for pair in self.pairs[relation])
            wrong |= {(table, column, name) for name, each in shown[table].items() if each[field] != counts[name]}
        return wrong


def damage(app, first):
    """Spoils one of each counter, and returns which."""
    spoilt = set()
    for number, (table, column) in enumerate(COUNTERS, first):
        name = (USERS if table == "user" else REPOSITORIES)[number]
        app.sql(f"UPDATE `{table}` SET {column} = {column} + 2 WHERE name = %s", name.split("/")[-1])
        spoilt.add((table, column, name))
    return spoilt


def meanings(text):
    """What a configuration says of each counter, whatever its sections are called."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text.replace("`", ""))
    sections = {name: dict(parser[name]) for name in parser.sections()}
    found = {}
    for name, counter in sections.items():
        if name.startswith("counter "):
            of = counter.pop("of", None)
            relation = dict(sections[f"relation {of}"] if of else sections["follow"])
            for end in ("from_in", "to_in"):
                entity = relation.get(end, None if of else "users")
                relation[end] = sections.get("users" if entity == "users" else f"entity {entity}")
            found[counter["table"], counter["column"]] = counter, relation
    return found


def test_giteas_counters_are_found_and_healed_beside_its_traffic(new_mysql, new_app, cleanup):
    app = new_app(mysql=new_mysql(binlog=True), tables=False)
    community = Community(cleanup.enter_context(Gitea(app)))
    community.populate()
    assert app.sql("SELECT DISTINCT mode FROM watch ORDER BY 1") == [(1,), (2,), (3,)]
    assert damage(app, 5) == community.wrong_counters()

    found = mutuald("init", "--database", app.database, "--socket", app.mysql.socket, "--user", "root").expect(0).out
    print(found)
    assert set(meanings(found)) == set(COUNTERS)
    assert meanings(found) == meanings((ROOT / "conf/gitea.conf").read_text())

    app.config.write_text(f"{found}\n[repair]\nsettle = 1s\n[state]\ndir = {app.state_dir}\n[watch]\nenabled = yes\n"
                          f"[daemon]\nsocket = {app.admin_socket}\nschedule = off\n")
    with community.traffic():
        report = app.repair()
    assert [target["fixed"] for target in report["targets"].values()] == [1] * 5
    assert community.wrong_counters() == set()

    def assert_healed():
        assert sum(target["fixed"] for report in history(app) if report["kind"] == "watch"
                   for target in report["targets"].values()) >= 5

    daemon = app.serve()
    await_watch(daemon, state="following")
    with community.traffic():
        damage(app, 20)
        await_right(daemon, assert_healed)
    assert community.wrong_counters() == set()
    daemon.stop().expect(0)
    app.check()
