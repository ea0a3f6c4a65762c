"""The fault campaign against the watch: nobody starts a repair, and the fault strikes the watch's own requests."""

import time
from contextlib import suppress

import pymysql

from application import Pair
from campaign import FAULTS, Campaign, Fault
from campaign_data import Damage, assert_all_right
from support import PATIENCE, wait_until
from watches import await_right, await_watch, history, log_end, watch_status

SETTLE = 0.2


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

    SQL_REQUESTS = 450

    def _attempt(self, name: str, reach: float) -> bool:
        app, fault = self.app, WATCH_FAULTS[name]
        self.configure({"watch": {"enabled": "yes"}, "mysql": {"timeout": "2s"}, "redis": {"timeout": "0.3s"},
                        "repair": {"workers": self.chance.choice([1, 2, 4]), "settle": f"{SETTLE}s",
                                   "max_delete": 100_000, "max_insert": 100_000}})
        gaps = await_watch(self.daemon, state="following", queue=0, gap=None)["gaps"]
        damage = Damage(app, self.chance, logged=True)
        resumes = self.chance.random() < 0.5  # Otherwise a hold must end by itself.
        self.writer.start(self.chance.random(), SETTLE, PATIENCE, damage.offsets)
        with self._faulty(fault, reach):
            wait_until(lambda: self.proxy.sprung or self._has_rows(damage.lost_rows),
                       "the fault, or the watch's writes")
            time.sleep(self.chance.uniform(0, 4 * SETTLE))
        started = time.monotonic()
        assert self.daemon.running(), "the daemon has ended"
        self._assert_no_harm(damage, fault)
        outcomes = {"healed"}

        def verify() -> None:
            status = watch_status(self.daemon)
            if status["state"] == "held":
                outcomes.add("held")
                if resumes:
                    self.daemon.ctl("resume").expect(0)
            assert (status["state"], status["queue"], status["gap"]) == ("following", 0, None)
            outcomes.update(["covered"] * (status["gaps"] > gaps))
            assert_all_right(app, cache=not fault.drops_keys)

        await_right(self.daemon, verify)
        self.longest_run = max(self.longest_run, time.monotonic() - started)
        assert fault.changes_truth or "held" not in outcomes, "the watch was held for no reason"
        self._assert_no_harm(damage, fault)
        for report in history(app)[-3:]:
            unfixed = [each for each in report["targets"].values() if each["missing"] + each["extra"] > each["fixed"]]
            assert not (unfixed and report["outcome"] == "repaired"), f"success is claimed by {report}"
        if fault.drops_keys:
            self._quiet_run()
        return self._tally(name, min(outcomes, key=["held", "covered", "healed"].index))

    def _has_rows(self, pairs: set[Pair]) -> bool:
        with suppress(pymysql.Error), self.app.mysql.connect(self.app.database) as sql:
            return pairs <= set(sql("SELECT my_user_id, friend_user_id FROM friend"))
        return False
