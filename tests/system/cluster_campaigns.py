"""The fault campaign on several SQL servers. Each kind's own faults come first, then some of the usual ones."""

from contextlib import ExitStack
from typing import Callable

from application import App
from campaign import FAULTS, Campaign, Fault
from campaign_data import STILL_USERS
from servers import MysqlServer, RedisServer
from sql_clusters import add_replica, make_primary, spread, start_group, start_spider
from support import wait_until

USUAL = {name: FAULTS[name] for name in ("commit_answer_lost", "daemon_killed", "sql_connection_cut",
                                         "counter_answer_lost", "sql_reply_stalled", "redis_killed")}
REQUESTS_BEFORE_THE_SCAN = 30


class ClusterCampaign(Campaign):
    others: list[MysqlServer]

    def __init__(self, new_app: Callable[..., App], cache: RedisServer, seed: int, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        super().__init__(new_app(mysql=self.start_server(), cache=cache), seed, cleanup)

    def start_server(self) -> MysqlServer:
        """The one that mutuald connects to."""
        raise NotImplementedError


def other(campaign: Campaign) -> MysqlServer:
    assert isinstance(campaign, ClusterCampaign)
    return campaign.chance.choice(campaign.others)


def stop_replica(campaign: Campaign) -> None:
    replica = other(campaign)
    replica.sql("STOP REPLICA " + campaign.chance.choice(["", "SQL_THREAD", "IO_THREAD"]))
    campaign.healing.callback(replica.sql, "START REPLICA")


def start_replica(campaign: Campaign, *_: object) -> None:
    replica = other(campaign)
    campaign.for_a_while(lambda: replica.sql("START REPLICA"))


def restart_other(campaign: Campaign, *_: object) -> None:
    server = other(campaign)
    server.stop()
    campaign.for_a_while(server.start)


class ReplicaCampaign(ClusterCampaign):
    """Bulk reads go to a replica."""

    faults = {"replica_misses_the_damage": Fault(start_replica, rb"STATUS", "mysql", usual=4, prepare=stop_replica),
              "replica_stopped": Fault(lambda campaign, *_: stop_replica(campaign), rb".", "mysql",
                                       usual=REQUESTS_BEFORE_THE_SCAN),
              "replica_restarted": Fault(restart_other, rb"STATUS", "mysql", usual=6),
              **USUAL, "mysql_killed": FAULTS["mysql_killed"]}

    def start_server(self) -> MysqlServer:
        return self.cleanup.enter_context(MysqlServer(tcp=True, binlog=True))

    def fill(self) -> None:
        self.others = [add_replica(self.cleanup, self.app)]
        super().fill()


def lock_shard(campaign: Campaign, *_: object) -> None:
    """As an application that writes straight to the shard. It must get each row that it then asks for."""
    sql = campaign.healing.enter_context(other(campaign).connect(campaign.app.database))
    first, second = campaign.chance.sample(STILL_USERS, 2)

    def lock(user: int) -> None:
        sql("SELECT * FROM user WHERE id = %s FOR UPDATE", user)
        sql("SELECT * FROM friend WHERE my_user_id = %s FOR UPDATE", user)

    def finish() -> None:
        wait_until(locked)
        lock(second)
        sql("COMMIT")

    sql("BEGIN")
    locked = campaign.meanwhile(lambda: lock(first))
    campaign.for_a_while(finish)


def restart_shard(campaign: Campaign, *_: object) -> None:
    """The writer's transactions span the shards, so it could not tell which of them were committed."""
    campaign.writer.rest()
    campaign.healing.callback(campaign.writer.disconnect)
    campaign.healing.callback(lambda: setattr(campaign.app, "sql", campaign.app.connect()))
    restart_other(campaign)


class SpiderCampaign(ClusterCampaign):
    """Every table is spread over two shards."""

    faults = {"shard_rows_locked": Fault(lock_shard), "shard_restarted": Fault(restart_shard), **USUAL}

    def start_server(self) -> MysqlServer:
        return start_spider(self.cleanup)

    def fill(self) -> None:
        super().fill()
        self.others = spread(self.cleanup, self.app, {"follow": "my_user_id", "friend": "my_user_id", "user": "id"})


def move_primary(campaign: Campaign, *_: object) -> None:
    """The change waits for open transactions, so it cannot be made while a request is held."""
    member, home = other(campaign), campaign.app.mysql
    campaign.healing.callback(make_primary, home)
    campaign.meanwhile(lambda: make_primary(member))


class GroupCampaign(ClusterCampaign):
    """Three members of a group."""

    faults = {"primary_moved": Fault(move_primary), **USUAL}

    def start_server(self) -> MysqlServer:
        primary, *self.others = start_group(self.cleanup, 3)
        return primary
