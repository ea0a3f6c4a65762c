"""The manual pages, the sample configuration and the completion keep up with the programs."""

import re

import pytest

from programs import MUTUALCTL, MUTUALD, mutuald, run
from support import ROOT

PAGES = {MUTUALD: "mutuald.8", MUTUALCTL: "mutualctl.8"}


def commands_of(program):
    words = re.findall(r"^  ([a-z]+) ", run([program, "--help"]).expect(0).out, re.MULTILINE)
    commands = [word for word in words if word != program.name]
    assert len(commands) >= 7
    return commands


@pytest.mark.parametrize("program", PAGES, ids=PAGES.values())
def test_every_command_is_in_its_page(program):
    items = " ".join(re.findall(r"^\.It Cm (.*)", (ROOT / "docs" / PAGES[program]).read_text(), re.MULTILINE))
    assert set(commands_of(program)) <= set(items.split())


@pytest.mark.parametrize("page", [*PAGES.values(), "mutuald.conf.5"])
def test_pages_are_well_formed(page):
    assert run(["mandoc", "-Tlint", "-Wwarning", ROOT / "docs" / page]).expect(0).out == ""


def test_the_sample_configuration_reads_with_and_without_its_commented_settings(tmp_path):
    sample = (ROOT / "conf/mutuald.conf").read_text() + "\n"
    for text in sample, re.sub(r"^;", "", sample, flags=re.MULTILINE):
        (tmp_path / "conf").write_text(re.sub(r"^;?dir = .*", f"dir = {tmp_path}/state", text, flags=re.MULTILINE))
        assert mutuald("-c", tmp_path / "conf", "history", "--json").expect(0).json == []


def complete(*words):
    script = 'source "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2)); _mutuald; echo "${COMPREPLY[@]}"'
    return run(["bash", "-c", script, "-", ROOT / "conf/completion.bash", *words]).expect(0).out.split()


def test_completion_offers_commands_and_their_options():
    assert complete(MUTUALD, "") == commands_of(MUTUALD)
    assert complete(MUTUALCTL, "re") == ["resume", "reload"]
    assert complete(MUTUALD, "-c", "file", "repair", "--f") == ["--force"]
    assert complete(MUTUALD, "check", "--f") == []
    assert complete(MUTUALD, "-c", "") == []
