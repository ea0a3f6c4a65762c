"""Each recipe in the manual is a configuration that mutuald accepts."""

import re

import pytest

from programs import mutuald
from support import ROOT

RECIPES = re.findall(r"^### (.*)\n\n```ini\n([^`]*)```", (ROOT / "docs/recipes.md").read_text(), re.MULTILINE)


def test_no_recipe_is_overlooked():
    assert len(RECIPES) == (ROOT / "docs/recipes.md").read_text().count("```ini") > 0


@pytest.mark.parametrize("recipe", [pytest.param(recipe, id=title) for title, recipe in RECIPES])
def test_a_recipe_gets_as_far_as_connecting(tmp_path, recipe):
    config = tmp_path / "mutuald.conf"
    config.write_text(f"[mysql]\nsocket = {tmp_path}/absent\ndatabase = app\n[redis]\nsocket = {tmp_path}/absent\n"
                      f"[table other]\ntable = other\n{recipe}")
    assert "absent" in mutuald("-c", config, "check", "--json").expect(4).json["reason"]
