"""The fault campaign against the watch: nobody starts a repair, and the fault strikes the watch's own requests."""

import time
from contextlib import suppress

import pymysql

from application import Pair, both_ways
from campaign import FAULTS, STILL_USERS, Campaign, Fault
from support import wait_until
from watches import await_right, await_watch, history, log_end, watch_status


def cut_everything(campaign: Campaign, *_: object) -> None:
    campaign.proxy.cut_all()


def purge_log(campaign: Campaign, *_: object) -> None:
    campaign.proxy.cut_all()
    campaign.app.sql("FLUSH BINARY LOGS")
    campaign.app.sql("PURGE BINARY LOGS TO %s", log_end(campaign.app)[0])


# A short campaign plays the first few.
FIRST = ["daemon_killed", "mysql_killed", "commit_answer_lost", "follow_truncated", "state_disk_full", "redis_killed"]
WATCH_FAULTS = {"log_connection_cut": Fault(cut_everything), "log_purged": Fault(purge_log),
                **{name: FAULTS[name] for name in FIRST}, **FAULTS}


class WatchCampaign(Campaign):
    """A round's outcome is whether the log sufficed, a full run covered a gap, or the watch was held."""

    def _attempt(self, name: str, reach: float) -> bool:
        app, fault = self.app, WATCH_FAULTS[name]
        self.configure({"watch": {"enabled": "yes"}, "mysql": {"timeout": "2s"}, "redis": {"timeout": "0.3s"},
                        "repair": {"workers": self.chance.choice([1, 2, 4]), "settle": "0.3s",
                                   "max_delete": 100_000, "max_insert": 100_000}})
        gaps = await_watch(self.daemon, state="following", queue=0, gap=None)["gaps"]
        rows, members = app.snapshot()
        lost = self._lose_writes()
        right_rows = {row for row in rows if row[1:3] in self._truth and row[1:3] not in lost}
        members &= self._truth - lost
        with self._faulty(fault, reach):
            wait_until(lambda: self.proxy.sprung or self._has_rows(lost), "the fault, or the watch's writes")
            time.sleep(self.chance.random())
        started = time.monotonic()
        assert self.daemon.running(), "the daemon has ended"
        assert fault.drops_keys or members <= app.members(), "right members were lost"
        outcomes = {"healed"}

        def verify() -> None:
            status = watch_status(self.daemon)
            if status["state"] == "held":
                outcomes.add("held")
                self.daemon.ctl("resume").expect(0)
            assert (status["state"], status["queue"], status["gap"]) == ("following", 0, None)
            outcomes.update(["covered"] * (status["gaps"] > gaps))
            app.assert_right(cache=not fault.drops_keys)

        await_right(self.daemon, verify)
        self.longest_run = max(self.longest_run, time.monotonic() - started)
        assert fault.changes_truth or "held" not in outcomes, "the watch was held for no reason"
        assert not right_rows - set(app.snapshot()[0]), "right rows were lost"
        for report in history(app)[-3:]:
            unfixed = [each for each in report["targets"].values() if each["missing"] + each["extra"] > each["fixed"]]
            assert not (unfixed and report["outcome"] == "repaired"), f"success is claimed by {report}"
        if fault.drops_keys:
            self._quiet_run()
        if self.proxy.sprung:
            self.outcomes[name][min(outcomes, key=["held", "covered", "healed"].index)] += 1
        return self.proxy.sprung

    def _lose_writes(self) -> set[Pair]:
        """Spoil both targets in the same pairs, so that the log points to all of it. Returns the missing pairs."""
        app = self.app
        lost = set(both_ways(self.chance.sample(sorted(self._truth), 6)))
        wrong = {(a, b) for a, b in (self.chance.sample(range(1, STILL_USERS + 1), 2) for _ in range(12))} - self._truth
        app.remove_members(lost)
        app.add_members(wrong)
        app.sql("BEGIN")
        app.remove_rows(lost)
        app.add_rows(wrong)
        app.sql("COMMIT")
        return lost

    def _has_rows(self, pairs: set[Pair]) -> bool:
        with suppress(pymysql.Error), self.app.mysql.connect(self.app.database) as sql:
            return pairs <= set(sql("SELECT my_user_id, friend_user_id FROM friend"))
        return False
