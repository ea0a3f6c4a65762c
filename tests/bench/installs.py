"""Programs that only some benchmarks need, fetched or compiled at first use."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from measure import TOOLS, say

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PROGRAMS = Path(os.environ.get("MUTUALD_SERVERS") or CACHE / "mutuald-test")
JDBC_DRIVER = "/usr/share/java/mariadb-java-client.jar"


class Unavailable(Exception):
    """What a benchmark needs is not here, so it is skipped."""


def conda_program(folder: str, package: str, name: str) -> Path:
    program = PROGRAMS / folder / "bin" / name
    if not program.exists():
        if not shutil.which("micromamba"):
            raise Unavailable(f"install micromamba, or put {name} at {program}")
        say(f"Installing {package}")
        subprocess.run(["micromamba", "create", "-q", "-y", "-p", PROGRAMS / folder, "--override-channels",
                        "-c", "conda-forge", package], check=True)
    return program


def duckdb() -> Path:
    return conda_program("duckdb", "duckdb-cli", "duckdb")


def mysql84() -> Path:
    return conda_program("mysql84", "mysql-server=8.4", "mysqld")


@functools.cache
def java_job() -> list[str]:
    """The command that starts FriendJob, with room for its hash maps."""
    subprocess.run(["javac", "-Xlint:all", "-Werror", "-d", TOOLS, Path(__file__).with_name("FriendJob.java")],
                   check=True)
    return ["java", "-XX:+UseParallelGC", "-XX:InitialRAMPercentage=10", "-XX:MaxRAMPercentage=50",
            "-cp", f"{TOOLS}:{JDBC_DRIVER}", "FriendJob"]
