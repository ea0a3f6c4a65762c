"""Servers that are cold, crowded or far away."""

import socket
from contextlib import ExitStack
from pathlib import Path

import rivals
from measure import TOOLS, Sample
from programs import Process
from support import free_port, wait_until
from trial import SMALL, Contestant, Trial, case

UNRELATED_KEYS_A_USER = 100


@case("cold", SMALL, "wide")
def cold(trial: Trial) -> None:
    """An empty buffer pool."""
    data = trial.data()

    def after_restart(contestant: Contestant) -> Sample:
        data.restart_mysql()
        return contestant()

    def repair() -> Sample:
        data.spoil()
        sample = after_restart(lambda: data.time("repair", outcome="repaired")[0])
        data.verify()
        return sample

    trial.race_floor(lambda: after_restart(lambda: rivals.floor(data)), lambda: after_restart(data.time_check), repair)
    data.warm()


@case("crowded", SMALL, "wide")
def crowded(trial: Trial) -> None:
    """A Redis with 100 unrelated keys for each user: 5M."""
    data = trial.data()
    try:
        data.pipe("MSET" + "".join(f" session:{user}:{key} 1" for key in range(UNRELATED_KEYS_A_USER))
                  for user in range(trial.users))
        trial.race_floor(lambda: rivals.floor(data), data.time_check, data.time_repair)
    finally:
        data.cache.restart()


def delayed(stack: ExitStack, server: Path) -> int:
    """A loopback port from which the server is 1 ms away, there and back."""
    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    stack.callback(Process([TOOLS / "delay", "--port", port, "--socket", server, "--round-trip", 1000]).stop)
    wait_until(listens, "the delaying proxy")
    return port


@case("delay", SMALL, "wide")
def delay(trial: Trial) -> None:
    """1 ms of network delay to both servers."""
    data = trial.data()
    with ExitStack() as stack:
        ports = {"mysql": delayed(stack, data.mysql.socket), "redis": delayed(stack, data.cache.socket)}
        data.configure({name: {"socket": None, "host": "127.0.0.1", "port": port} for name, port in ports.items()})
        trial.race_floor(lambda: rivals.floor(data, *(f"--{name}={port}" for name, port in ports.items())),
                         data.time_check, data.time_repair)
