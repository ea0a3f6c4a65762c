"""`init` and then `repair`, unedited, on seeded applications: MUTUALD_ROUNDS of them from MUTUALD_SEED."""

import os

from random_apps import RandomApp
from test_init import World

FIRST_SEED = int(os.environ.get("MUTUALD_SEED", 1))
ROUNDS = int(os.environ.get("MUTUALD_ROUNDS", 12))


def test_right_data_never_changes_and_nearly_all_real_targets_are_switched_on(new_app, capsys):
    harmed, off, real, look_alikes = [], [], 0, 0
    for seed in range(FIRST_SEED, FIRST_SEED + ROUNDS):
        app = new_app(tables=False)
        made, world = RandomApp(app, seed), World(app)
        sections = world.init().values()
        capsys.readouterr()
        if world.targets:
            assert app.run("repair").code in (0, 1), (seed, world.text)
        for thing in made.things:
            harmed += [(seed, thing.name, entries[:3], len(entries)) for entries in [thing.harmed()] if entries]
            real += thing.settings is not None
            look_alikes += thing.settings is None
            if thing.settings and not any(thing.settings.items() <= section.items() for section in sections):
                off.append((seed, thing.name))
        app.sql(f"DROP DATABASE {app.database}")
        app.sql.connection.close()
    with capsys.disabled():
        print(f"\n{ROUNDS} applications: {real - len(off)} of {real} real targets on; {len(harmed)} things harmed,"
              f" among those and {look_alikes} look-alikes")
    assert harmed == []
    assert len(off) <= real * 0.05, off
