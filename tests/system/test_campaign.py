"""The fault campaign: each fault once, or MUTUALD_ROUNDS rounds from MUTUALD_SEED (`make campaign`)."""

import os

from campaign import FAULTS, REDIS_OPTIONS, Campaign

ROUNDS = int(os.environ.get("MUTUALD_ROUNDS") or len(FAULTS))
SEED = int(os.environ.get("MUTUALD_SEED") or 1)
CHOSEN = os.environ.get("MUTUALD_FAULTS", "").split() or list(FAULTS)


def round_settings(number):
    """What to change in the daemon's configuration before this round."""
    return {"repair": {"max_delete": 100 if number % 2 else "10%"}}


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
