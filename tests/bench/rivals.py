"""What mutuald is measured against. Each is checked for its result, like mutuald."""

import installs
from dataset import DATABASE, MEMBER, SETS, Dataset
from measure import Sample, side_by_side, time_call, time_program

MUTUAL = """follow a JOIN follow b ON b.my_user_id = a.follow_user_id AND b.follow_user_id = a.my_user_id
    AND a.my_user_id <> a.follow_user_id"""

ANTI_JOINS = [
    f"""SELECT a.my_user_id, a.follow_user_id FROM {MUTUAL}
        LEFT JOIN friend f ON f.my_user_id = a.my_user_id AND f.friend_user_id = a.follow_user_id
        WHERE f.id IS NULL""",
    """SELECT f.my_user_id, f.friend_user_id FROM friend f
        LEFT JOIN follow a ON a.my_user_id = f.my_user_id AND a.follow_user_id = f.friend_user_id
        LEFT JOIN follow b ON b.my_user_id = f.friend_user_id AND b.follow_user_id = f.my_user_id
        WHERE a.id IS NULL OR b.id IS NULL""",
]

RECOUNTS = [f"""SELECT id FROM user LEFT JOIN (SELECT {end} counted, COUNT(*) n FROM follow GROUP BY 1) counts
    ON counted = id WHERE {column} <> COALESCE(n, 0)"""
            for column, end in (("follow_count", "my_user_id"), ("fan_count", "follow_user_id"))]

DUCKDB_JOIN = """
    CREATE MACRO dump(name) AS TABLE FROM read_csv(name || '.dump', delim = '\t', header = false,
        auto_detect = false, columns = {'owner': 'BIGINT', 'member': 'BIGINT'});
    CREATE TABLE follow AS FROM dump('follow');
    SELECT COUNT(*) FILTER (friend.owner IS NULL), COUNT(*) FILTER (mutual.owner IS NULL)
    FROM (FROM follow a SEMI JOIN follow b ON b.owner = a.member AND b.member = a.owner
          WHERE a.owner <> a.member) mutual
    FULL JOIN dump('friend') friend ON friend.owner = mutual.owner AND friend.member = mutual.member"""


def floor(data: Dataset, *options: object) -> Sample:
    """Read both tables and every set once. `options` can give the floor program other addresses."""
    queries = data.range_queries("follow") + data.range_queries("friend")
    sample, read = data.read(queries, "owners.txt", SETS, *options)
    assert read["rows"][0] >= data.follows + data.friends and read["members"][0] >= data.friends, read
    return Sample(read["seconds"], sample.cpu)


def queries_at_once(data: Dataset, queries: list[str], faults: int) -> Sample:
    """Each must find `faults` rows."""
    sessions = [(data.connect(), query) for query in queries]
    sample, found = time_call(lambda: side_by_side(lambda job: len(job[0](job[1])), sessions))
    assert found == [faults] * len(queries), found
    return sample


def recounts(data: Dataset) -> Sample:
    """Find the wrong counters of two columns, of which there are none."""
    return queries_at_once(data, RECOUNTS, 0)


def anti_joins(data: Dataset, faults: int = 0) -> Sample:
    """Find the table's missing and extra rows, `faults` of each."""
    return queries_at_once(data, ANTI_JOINS, faults)


def duckdb(data: Dataset, faults: int = 0) -> Sample:
    """Likewise, by dumping both tables at once and joining the dumps."""
    program = installs.duckdb()
    dumps = {table: data.folder / f"{table}.dump" for table in MEMBER}
    dumping, _ = time_call(lambda: side_by_side(lambda table: data.mysql.sql(
        f"SELECT my_user_id, {MEMBER[table]} FROM {DATABASE}.{table} INTO OUTFILE %s", str(dumps[table])),
        list(dumps)))
    sample, result = time_program([program, "-csv", "-noheader", "-c", DUCKDB_JOIN], cwd=data.folder)
    for dump in dumps.values():
        dump.unlink()
    assert result.expect(0).out.strip() == f"{faults},{faults}", result
    sample.seconds += dumping.seconds
    return sample


def java_job(data: Dataset) -> Sample:
    """Repair 1% of the rows and members."""
    command = installs.java_job()
    data.spoil()
    url = f"jdbc:mariadb://127.0.0.1:{data.mysql.port}/{DATABASE}?user=root&useServerPrepStmts=true"
    sample, result = time_program([*command, url, data.cache.socket])
    sample.seconds = result.expect(0).json["seconds"]
    data.verify()
    return sample


def insert_select(data: Dataset, table: str) -> Sample:
    """Fill an empty copy of the friend table."""
    return time_call(lambda: data.sql(
        f"INSERT INTO {table} (my_user_id, friend_user_id) SELECT a.my_user_id, a.follow_user_id FROM {MUTUAL}"))[0]
