"""The sources include each other as the development page says."""

import graphlib
import re

from support import ROOT

SOURCES = ROOT / "src"


def includes():
    """From each module, a file's path without its ending, to those that it includes."""
    found = {}
    for path in SOURCES.rglob("*.[ch]"):
        module = str(path.relative_to(SOURCES).with_suffix("")).removesuffix("_private")
        names = re.findall(r'^#include "(.*?)(?:_private)?\.h"', path.read_text(), re.MULTILINE)
        found.setdefault(module, set()).update(set(names) - {module})
    return found


def test_no_files_include_each_other_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(includes()).static_order())) > 100


def test_includes_point_down_the_list_of_folders():
    page = (ROOT / "docs/dev/development.md").read_text()
    rows = re.findall(r"^\| (`.*?) \|", page[page.index("| `src/` |"):].split("\n\n")[0], re.MULTILINE)[1:]
    depth = {folder: place for place, row in enumerate(rows) for folder in re.findall(r"`(\w+)`", row)}
    assert set(depth) == {module.split("/")[0] for module in includes()}
    upward = [(module, other) for module, others in includes().items() for other in others
              if module.split("/")[0] != other.split("/")[0]
              and depth[module.split("/")[0]] >= depth[other.split("/")[0]]]
    assert upward == []


def test_the_engine_asks_neither_the_clock_nor_what_kind_a_target_is():
    forbidden = (r"\b(clock_\w+|g_random_\w+|SHAPE_\w+|SECTION_\w+|\w+_TARGET|db_query\w*|redis_queue)\b"
                 r"|->(source|keyed)\b")
    assert [(path.name, match[0]) for path in (SOURCES / "engine").iterdir()
            for match in re.finditer(forbidden, path.read_text())] == []
