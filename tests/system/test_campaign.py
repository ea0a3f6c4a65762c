"""The fault campaign: each fault once, or MUTUALD_ROUNDS rounds from MUTUALD_SEED (`make campaign`)."""

import os

import pytest

from campaign import FAULTS, REDIS_OPTIONS, Campaign
from cluster_campaigns import GroupCampaign, ReplicaCampaign, SpiderCampaign
from sql_clusters import needs_group, needs_spider
from watch_campaign import WATCH_FAULTS, WatchCampaign
from watches import needs_binlog

ROUNDS = int(os.environ.get("MUTUALD_ROUNDS") or len(FAULTS))
SEED = int(os.environ.get("MUTUALD_SEED") or 1)
CHOSEN = os.environ.get("MUTUALD_FAULTS", "").split() or list(FAULTS)

# The watch's rounds wait out its back-offs, so they are fewer.
WATCH_ROUNDS = int(os.environ.get("MUTUALD_WATCH_ROUNDS") or max(ROUNDS // 10, 8))
WATCH_CHOSEN = os.environ.get("MUTUALD_WATCH_FAULTS", "").split() or list(WATCH_FAULTS)
HAS_WATCH = not needs_binlog.args[0]


def round_settings(number):
    """What to change in the daemon's configuration before this round."""
    turn = number % 7  # Shares no factor with the number of faults, so each fault meets each turn.
    if turn >= 4 and HAS_WATCH:
        # The watch's budgets last for days, and would run out in a few rounds.
        return {"watch": {"enabled": "yes"}, "repair": {"max_delete": 100_000, "max_insert": 100_000}}
    return {"watch": {"enabled": "no"}, "repair": {"max_delete": 100 if turn % 2 else "10%", "max_insert": None}}


def test_no_fault_loses_right_data_hides_drift_or_stops_the_daemon(new_app, new_mysql, new_redis, cleanup):
    campaign = Campaign(new_app(mysql=new_mysql(binlog=True), cache=new_redis(*REDIS_OPTIONS)), SEED, cleanup)
    try:
        for number in range(ROUNDS):
            campaign.play(number, CHOSEN[number % len(CHOSEN)], round_settings(number))
            if number % 50 == 49:
                print(f"{number + 1} rounds", flush=True)
    finally:
        print("\n" + campaign.summary())
    assert campaign.writer.changes > 0


@needs_binlog
def test_after_any_fault_the_watch_heals_by_itself_and_loses_no_right_data(new_app, new_mysql, new_redis, cleanup):
    campaign = WatchCampaign(new_app(mysql=new_mysql(binlog=True), cache=new_redis(*REDIS_OPTIONS)), SEED, cleanup)
    try:
        for number in range(WATCH_ROUNDS):
            campaign.play(number, WATCH_CHOSEN[number % len(WATCH_CHOSEN)])
    finally:
        print("\n" + campaign.summary())
    assert campaign.writer.changes > 0


@pytest.mark.parametrize("kind", [ReplicaCampaign, pytest.param(SpiderCampaign, marks=needs_spider),
                                  pytest.param(GroupCampaign, marks=needs_group)])
def test_the_same_holds_on_several_servers(kind, new_app, new_redis, cleanup):
    campaign = kind(new_app, new_redis(*REDIS_OPTIONS), SEED, cleanup)
    names = list(kind.faults)
    try:
        for number in range(max(ROUNDS // 10, 5)):
            campaign.play(number, names[number % len(names)])
    finally:
        print("\n" + campaign.summary())
    assert campaign.writer.changes > 0
