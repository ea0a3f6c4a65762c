"""`common` and `suggest` beside DuckDB. Each reads a text file and writes its answer to another."""

import filecmp
import tempfile
from pathlib import Path

import installs
from case_shapes import SLASHDOT, snap_graph
from graphs import COMMON_IN_DUCKDB, SUGGEST_IN_DUCKDB, as_input, duckdb_script, read_snap
from measure import MB, Sample, time_program
from programs import MUTUALD
from trial import FIXED, Trial, case


def race_duckdb(trial: Trial, command: str, query: str, graph: str) -> None:
    file = snap_graph(graph).file
    assert file
    follows = read_snap(file)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "follows.txt").write_bytes(as_input(follows))
        script = duckdb_script(query, follows, folder)

        def ours() -> Sample:
            with open(folder / "ours.out", "wb") as out:
                sample, result = time_program([MUTUALD, command, "--input", folder / "follows.txt"], stdout=out)
            result.expect(0)
            return sample

        def duckdb() -> Sample:
            sample, result = time_program([installs.duckdb(), "-c", script])
            result.expect(0)
            assert filecmp.cmp(folder / "ours.out", folder / "duckdb.out", shallow=False), "the answers differ"
            return sample

        times = trial.race({"mutuald": ours}, {"DuckDB": duckdb})
    trial.outrun(times, "DuckDB", at_least=10)
    trial.record("peak memory", times["mutuald"].memory / MB, "MB",
                 at_most=times["DuckDB"].memory / MB / 10 if "DuckDB" in times else None)


@case("common", FIXED, "wide")
def common(trial: Trial) -> None:
    """What every pair shares in the wiki-Vote graph."""
    race_duckdb(trial, "common", COMMON_IN_DUCKDB, "wiki-Vote.txt.gz")


@case("suggest", FIXED, "wide")
def suggest(trial: Trial) -> None:
    """Ten suggestions for every user of the Slashdot graph."""
    race_duckdb(trial, "suggest", SUGGEST_IN_DUCKDB, SLASHDOT)
