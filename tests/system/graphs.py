"""Graphs as text for `--input`, and what SQL makes of them."""

import gzip
import itertools
from pathlib import Path
from typing import Iterable

from application import Pair

VIEWS = """WITH edges AS (SELECT DISTINCT my_user_id a, follow_user_id b FROM follow
                          WHERE my_user_id <> follow_user_id),
    friends AS (SELECT x.a, x.b FROM edges x JOIN edges y ON x.a = y.b AND x.b = y.a)"""

# Sorting each list takes DuckDB a fraction of the time and memory of string_agg with ORDER BY.
COMMON_IN_DUCKDB = f"""{VIEWS} SELECT x.a || ':' || y.a, array_to_string(list_sort(list(x.b)), ',')
    FROM edges x JOIN edges y ON x.b = y.b AND x.a < y.a GROUP BY x.a, y.a ORDER BY x.a, y.a"""

SUGGEST_IN_DUCKDB = f"""{VIEWS}, counted AS (SELECT x.a, y.b, count(*) n FROM friends x JOIN friends y
        ON x.b = y.a AND x.a <> y.b GROUP BY x.a, y.b)
    SELECT a, b, n FROM counted ANTI JOIN edges USING (a, b)
    QUALIFY row_number() OVER (PARTITION BY a ORDER BY n DESC, b) <= 10 ORDER BY a, n DESC, b"""


def read_snap(file: Path) -> list[Pair]:
    """A graph of the Stanford SNAP collection: a follower and a followed user on each line."""
    with gzip.open(file, "rt") as lines:
        return [(int(a), int(b)) for a, b in (line.split() for line in lines if not line.startswith("#"))]


def as_input(follows: Iterable[tuple[object, object]]) -> bytes:
    return "".join(f"{user}: {','.join(str(pair[1]) for pair in pairs)}\n"
                   for user, pairs in itertools.groupby(follows, key=lambda pair: pair[0])).encode()


def duckdb_script(query: str, follows: Iterable[Pair], folder: Path) -> str:
    """Puts `follows` in `folder`, and returns SQL that writes the query's lines to duckdb.out there."""
    (folder / "follow.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in follows))
    return f"""SET temp_directory = '{folder}/spill';
        CREATE TABLE follow AS FROM read_csv('{folder}/follow.tsv', delim = '\t', header = false,
            columns = {{my_user_id: 'INTEGER', follow_user_id: 'INTEGER'}});
        COPY ({query}) TO '{folder}/duckdb.out' (DELIMITER '\t', HEADER false, QUOTE '')"""
