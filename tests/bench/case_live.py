"""What people and applications notice while mutuald works."""

import time

import rivals
from application import counts, report_of
from dataset import Dataset
from measure import LONGEST_RUN, MB, Sample, percentile, process_memory, time_program
from programs import MUTUALCTL, Process
from traffic import Traffic
from trial import BOTH_SIZES, Contestant, Trial, case

FOLLOWS_A_SECOND = 500


def rows_read(data: Dataset) -> int:
    return sum(int(count) for _, count in data.sql(r"SHOW GLOBAL STATUS LIKE 'Handler\_read\_%'"))


@case("user", BOTH_SIZES)
def user(trial: Trial) -> None:
    """`repair --user` for a user with 40 follows and two wrong friends."""
    data = trial.data()
    owner = data.sql.value("SELECT id FROM user WHERE follow_count >= 40 AND friend_count > 0"
                           " AND follow_count > friend_count ORDER BY follow_count LIMIT 1")
    stranger, friend = (data.sql.value("SELECT follow_user_id FROM follow WHERE my_user_id = %s AND is_mutual = %s",
                                       owner, mutual) for mutual in (0, 1))
    reads = []

    def held() -> tuple[object, object]:
        return (data.sql("SELECT friend_user_id FROM friend WHERE my_user_id = %s ORDER BY 1", owner),
                data.redis.smembers(f"friend:{owner}"))

    def repair() -> Sample:
        right = held()
        data.distrust()
        data.sql("UPDATE friend SET friend_user_id = %s WHERE my_user_id = %s AND friend_user_id = %s",
                 stranger, owner, friend)
        data.pipe([f"SADD friend:{owner} {stranger}", f"SREM friend:{owner} {friend}"])
        before = rows_read(data)
        sample, report = data.time("repair", "--user", owner, outcome="repaired")
        reads.append(rows_read(data) - before)
        assert held() == right and counts(report, "friend") == (1, 1, 2, 0), report
        return sample

    repair()  # The first run ever also creates the state database.
    times = trial.race({"mutuald": repair})
    data.verify()
    trial.record("repair --user", times["mutuald"].seconds * 1000, "ms", at_most=20)
    trial.record("rows that the server read, of all follows", 100 * max(reads) / data.follows, "%", at_most=1)


@case("daemon", BOTH_SIZES)
def daemon(trial: Trial) -> None:
    """`mutualctl status` during a repair, and the daemon's memory after it."""
    data = trial.data()
    served = data.serve()
    waits = []

    def repair() -> Sample:
        data.spoil()
        client = Process([MUTUALCTL, "-s", served.socket, "run", "--wait", "--json"])
        while client.running():
            sample, result = time_program([MUTUALCTL, "-s", served.socket, "status", "--json"])
            if result.expect(0).json["state"] == "running":
                waits.append(sample.seconds * 1000)
            time.sleep(0.02)
        report = report_of(client.wait(LONGEST_RUN), "repaired")
        data.verify()
        return Sample(report["seconds"], memory=process_memory(served.pid, "VmHWM"))

    times = trial.race({"mutuald": repair})
    time.sleep(1)  # It may free its memory after answering.
    assert waits, "the repairs were over before one status; choose more users"
    trial.record("status during a run, median", percentile(waits, 50), "ms", at_most=10)
    trial.record("status during a run, 99th percentile", percentile(waits, 99), "ms")
    trial.record_memory(times["mutuald"], data)
    trial.record("memory when idle again", process_memory(served.pid) / MB, "MB", at_most=20)


@case("application", BOTH_SIZES)
def application(trial: Trial) -> None:
    """An application that writes 500 follows a second during a repair."""
    data = trial.data()
    beside_floor, beside_repair = Traffic(data, FOLLOWS_A_SECOND), Traffic(data, FOLLOWS_A_SECOND)
    each_repair: list[float] = []

    def beside(traffic: Traffic, contestant: Contestant) -> Sample:
        with traffic.running():
            sample = contestant()
        traffic.take_back()
        return sample

    def repair() -> Sample:
        data.spoil()
        earlier = len(beside_repair.latencies)
        sample = beside(beside_repair, lambda: data.time("repair", outcome="repaired")[0])
        each_repair.append(percentile(beside_repair.latencies[earlier:], 99) * 1000)
        data.verify()
        return sample

    trial.race({"floor": lambda: beside(beside_floor, lambda: rivals.floor(data)), "mutuald": repair})
    assert not beside_floor.errors, beside_floor.errors[:3]
    data.verify()
    floor, ours = (percentile(traffic.latencies, 99) * 1000 for traffic in (beside_floor, beside_repair))
    trial.record(f"failed, of {len(beside_repair.latencies):,} follows", len(beside_repair.errors), "", at_most=0)
    trial.record("99th-percentile latency beside the floor", floor, "ms")
    trial.record("99th-percentile latency beside a repair", ours, "ms")
    trial.record(f"their ratio, in the worst of {len(each_repair)} repairs", max(each_repair) / floor, "x", at_most=2)
    trial.record("repairs in which it was over 2x", sum(each > 2 * floor for each in each_repair), "", at_most=0)
