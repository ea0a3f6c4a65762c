"""The commands and the example of the README and of install.md, run as they are written."""

import os
import re
import shlex

import pytest

import programs
from application import assert_same_pairs, random_follows
from support import ROOT, wait_until


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def stand_ins(app, etc):
    """Shell functions that keep the commands away from this machine's servers, accounts and folders."""
    own = f"[state]\ndir = {app.state_dir}\n[daemon]\nsocket = {app.admin_socket}\n[repair]\nsettle = 0.05s\n"
    return f"""
        set -e
        mysql() {{ mariadb --no-defaults --socket {app.mysql.socket} --user root; }}
        less() {{ cat "$@"; }}
        install() {{ [[ $1$2 == -omutuald ]] && command install "${{@:3}}"; }}
        mutualctl() {{ {programs.MUTUALCTL} -c {etc}/mutuald.conf "$@"; }}
        mutuald() {{
            {programs.MUTUALD} "$@" || [[ $? == 1 && $3 =~ check|doctor ]] || exit
            [[ $1 != init ]] || echo {shlex.quote(own)}
        }}
        systemctl() {{
            [[ $* == "enable --now mutuald" ]]
            touch {etc}/enabled
            until [[ -S {app.admin_socket} ]]; do sleep 0.05; done
        }}
    """


@pytest.mark.parametrize("page", ["README.md", "docs/install.md"])
def test_the_steps_lead_from_an_empty_server_to_a_repaired_database_and_a_daemon(new_app, new_mysql, page):
    app = new_app(mysql=new_mysql())
    app.fill()
    app.damage(missing=3, extra=2)
    etc = app.folder / "etc"
    script = "".join(blocks(page, "sh")[1:])  # The first installs; scripts/test-package covers that.
    for real, ours in {"/etc/mutuald": etc, "/run/mysqld/mysqld.sock": app.mysql.socket,
                       "--redis-host 127.0.0.1": f"--redis-socket {app.cache.socket}",
                       " app": f" {app.database}"}.items():
        assert real in script
        script = script.replace(real, str(ours))
    shell = programs.Process(["bash", "-c", stand_ins(app, etc) + script], cwd=app.folder)
    wait_until(lambda: (etc / "enabled").exists() or not shell.running())
    assert shell.running(), shell.wait()
    programs.Daemon(etc / "mutuald.conf", app.admin_socket)
    printed = shell.wait().expect(0).out
    assert re.findall(r"^(\d+) problems?,", printed, re.MULTILINE)[-1] == "0"
    assert "repair (run 1): repaired" in printed and "02:00" in printed.split("repair (run 1)")[1]
    app.assert_right()


def test_the_readmes_configuration_gives_its_report(new_app):
    app = new_app(tables=False)
    follows = random_follows(2000, 10)
    friends = sorted(set(follows) & {(b, a) for a, b in follows})
    strangers = sorted(set(follows) - set(friends))
    app.sql("CREATE TABLE follow (follower_id INT, followed_id INT, PRIMARY KEY (follower_id, followed_id),"
            " KEY (followed_id))")
    app.sql("CREATE TABLE friend (user_id INT, friend_id INT, PRIMARY KEY (user_id, friend_id))")
    app.sql("CREATE TABLE user (id INT PRIMARY KEY, follower_count INT NOT NULL)")
    app.sql.many("INSERT INTO follow VALUES (%s, %s)", follows)
    app.sql.many("INSERT INTO friend VALUES (%s, %s)", friends[12:] + strangers[:7])
    app.sql("INSERT INTO user SELECT followed_id, COUNT(*) - (followed_id <= 5) + (followed_id BETWEEN 6 AND 8)"
            " FROM follow GROUP BY followed_id")
    app.configure({"follow": None, "redis": None})
    app.config.write_text(app.config.read_text() + blocks("README.md", "ini")[0].split("database = app")[1])
    printed = app.run("repair").expect(0).out
    shown = blocks("README.md", "console")[0].split("\n", 1)[1]
    assert re.sub(" in .*, after", "", printed) == re.sub(" in .*, after", "", shown)
    assert_same_pairs("table", app.sql("SELECT * FROM friend"), friends)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / name if name else page
            if not path.exists() or anchor and anchor not in anchors(path):
                broken.append(f"{os.path.relpath(page, ROOT)}: {name}#{anchor}")
    assert broken == []
