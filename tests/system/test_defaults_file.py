"""defaults_file means what it means to the stock client, or the run stops and names the line."""

import re
import shlex
import subprocess

import pytest

import programs
from application import App
from servers import MysqlServer
from topologies import Authority

SECRET = "hunter2"
PASSWORDS = {"keeper": SECRET, "other": SECRET, "quoted": 'hun"ter#2 \\', "accent": "voilà", "open": ""}
ACCOUNT = f"user = keeper\npassword = {SECRET}\n"
CLIENT = "[client]\nsocket = SOCKET\n" + ACCOUNT


@pytest.fixture(scope="module")
def authority():
    return Authority()


@pytest.fixture(scope="module")
def server(authority):
    """Each account exists twice, so that its name shows which way a client came."""
    with MysqlServer(*authority.mysql_options("DNS:localhost,IP:127.0.0.1"), "--skip-name-resolve", tcp=True) as made:
        accounts = [(user, host) for user in PASSWORDS for host in ("localhost", "127.0.0.1")]
        for user, host in [*accounts, ("keeper", "127.0.0.2")]:
            made.sql("CREATE USER %s@%s IDENTIFIED BY %s", user, host, PASSWORDS[user])
            made.sql("GRANT ALL ON *.* TO %s@%s", user, host)
        made.sql("CREATE USER secure@'127.0.0.1' IDENTIFIED BY %s REQUIRE SSL", SECRET)
        made.sql("GRANT ALL ON *.* TO secure@'127.0.0.1'")
        yield made


class Files:
    """Option files for an App. The clients' default socket and port lead to the test's server alone."""

    def __init__(self, app: App, authority):
        self.app = app
        self.main = app.folder / "my.cnf"
        self.words = {"SOCKET": app.mysql.socket, "PORT": app.mysql.port, "DIR": app.folder, "AUTHORITY": authority.ca}
        self.env = {"MYSQL_UNIX_PORT": str(app.folder / "absent.sock"), "MYSQL_TCP_PORT": str(app.mysql.port)}
        (app.folder / "conf.d").mkdir()
        app.configure({"mysql": {"socket": None, "user": None, "defaults_file": "my.cnf"}})

    def write(self, text, **included):
        for name, body in {"my.cnf": text, **{f"conf.d/{key}.cnf": body for key, body in included.items()}}.items():
            body = re.sub("|".join(self.words), lambda word: str(self.words[word[0]]), body)
            (self.app.folder / name).write_bytes(body.encode())
            (self.app.folder / name).chmod(0o600)

    def run(self, *words):
        result = self.app.run(*words, env=self.env)
        assert "hunter" not in result.out + result.err
        return result

    def account(self):
        result = self.run("doctor", "--json")
        connected = re.search(r'connected to \S+ as (\S+?)"', result.out)
        assert connected, result
        return connected[1]

    def stock_account(self):
        return programs.run(["mariadb", f"--defaults-file={self.main}", "-Ne", "SELECT CURRENT_USER()"],
                            env=self.env).expect(0).out.strip()


@pytest.fixture
def files(new_app, server, authority):
    return Files(new_app(server), authority)


@pytest.mark.parametrize("text, account", [
    (CLIENT + "[mysql]\nuser = other\n[mysqldump]\nuser = nobody\n[mysqld]\nsocket = DIR/none\n", "other@localhost"),
    (CLIENT + "[mariadb-client]\nuser = other\n", "other@localhost"),
    ("[mysql]\nuser = other\n" + CLIENT, "keeper@localhost"),
    (CLIENT + "loose_USER = other # note\nloose-novelty = 1\nno-auto-rehash\nconnect_timeout = 9\n", "other@localhost"),
    (CLIENT + "user = quoted\npassword = 'hun\"ter#2\\s\\\\' # note\n", "quoted@localhost"),
    (CLIENT + "user = accent\npassword = 'voilà'\n", "accent@localhost"),
    (CLIENT + "user = open\nskip-password\n", "open@localhost"),
    (CLIENT + "user = open\npassword =\n", "open@localhost"),
    (CLIENT.replace("\n", "\r\n"), "keeper@localhost"),
    (CLIENT + "host = localhost\nport = PORT\n", "keeper@localhost"),
    (CLIENT + "host = 127.0.0.1\nhost =\n", "keeper@localhost"),
    (CLIENT + "protocol = TCP\nport = PORT\n", "keeper@127.0.0.1"),
    (CLIENT + "host = 127.0.0.1\nport = PORT\nssl-ca = DIR/absent\nskip-ssl\n", "keeper@127.0.0.1"),
    (CLIENT + "host = 127.0.0.1\nport = PORT\nuser = secure\nskip-ssl\nssl_ca = AUTHORITY\n", "secure@127.0.0.1"),
])
def test_the_account_and_the_way_are_the_stock_clients(files, text, account):
    files.write(text)
    assert files.account() == files.stock_account() == account


def test_included_files_count_in_their_place_and_order(files):
    files.write("[client-server]\nsocket = SOCKET\n[mysqld]\n!includedir DIR/conf.d/\nuser = mysql\n",
                b="[client]\nuser = other\n", a="[client]\n" + ACCOUNT)
    assert files.account() == files.stock_account() == "other@localhost"


@pytest.mark.quick
@pytest.mark.parametrize("text, account", [
    ("\ufeff" + CLIENT, "keeper@localhost"),
    (CLIENT + "user = accent\npassword = voilà", "accent@localhost"),
    ("[mutuald]\nuser = other\ninit-command =\n" + CLIENT + "init-command = DO 1\n", "other@localhost"),
    (CLIENT + "host = 127.0.0.1\nport = PORT\nbind-address = 127.0.0.2\n", "keeper@127.0.0.2"),
    (CLIENT + "host = 127.0.0.1\nport = PORT\nuser = secure\nssl-mode = VERIFY_CA\nssl-ca = AUTHORITY\n",
     "secure@127.0.0.1"),
])
def test_what_mariadbs_client_does_not_take_is_read_as_meant(files, text, account):
    files.write(text)
    assert files.account() == account


def test_our_own_file_comes_first(files):
    files.write("[client]\nhost = 127.0.0.1\nport = PORT\nuser = keeper\npassword\n")
    files.app.configure({"mysql": {"socket": files.app.mysql.socket, "user": "other", "password": SECRET}})
    assert files.account() == "other@localhost"


@pytest.mark.parametrize("line, complaint", [
    ("!include DIR/absent.cnf", "absent.cnf: No such file"), ("!includedir DIR/absent", "absent"),
    ("!include DIR/my.cnf", "include itself"), ("!inclde DIR/my.cnf", "!include FILE"),
    ("[client", "closing ]"), ("[ client]", "space"), ("user = a\rpassword = hunter2", "CR"),
    pytest.param("prompt = " + "x" * 5000, "longer", id="long"),
    ("usr = other", "unknown option"), ("hunter2", "unknown option"), ("password hunter2", "unknown option"),
    ("user =\u00a0other", "no-break space"), ("pass = hunter2", "in full"), ("loose-sock = DIR/other", "in full"),
    ("password", "terminal"), ("user", "user = ..."), ("skip-user", "user = ..."), ("ssl = maybe", "ssl = 1"),
    ("protocol = pipe", "protocol = tcp"), ("protocol = socket\nhost = 127.0.0.1", "protocol = tcp"),
    ("port = 1x\nhost = 127.0.0.1", "digits"), ("port = 65536\nhost = 127.0.0.1", "digits"),
    ("ssl-mode = sometimes", "VERIFY_CA"), ("init-command = SET sql_log_bin = 0", "[mutuald]"),
])
def test_a_line_that_cannot_be_honoured_is_named(files, line, complaint):
    files.write(CLIENT + line + "\n")
    error = files.run("check").expect(2).err
    assert f"{files.main}:5: " in error and complaint in error


def test_a_mistake_in_an_included_file_is_named_there(files):
    files.write(CLIENT + "!includedir DIR/conf.d\n", a="\nuser = other\n")
    assert "conf.d/a.cnf:2: this line comes before any group" in files.run("check").expect(2).err
    (files.app.folder / "conf.d/a.cnf").write_text("[client]\nuser = other\n", encoding="utf-16")
    assert "a.cnf is UTF-16" in files.run("check").expect(2).err


def test_a_file_that_everyone_can_write_is_not_trusted(files):
    files.write(CLIENT)
    files.main.chmod(0o666)
    assert "chmod o-w" in files.run("check").expect(2).err


def test_the_files_socket_does_not_silently_replace_our_port(files):
    files.write(CLIENT)
    files.app.configure({"mysql": {"port": files.app.mysql.port}})
    assert f"{files.main}:2: " in files.run("check").expect(2).err


@pytest.mark.parametrize("line", ["skip-ssl", "ssl-mode = disabled"])
def test_the_file_cannot_turn_off_tls_that_is_due(files, authority, line):
    files.write(f"{CLIENT}{line}\nhost = 127.0.0.1\nport = PORT\n")
    files.app.configure({"mysql": {"tls_ca": authority.ca}})
    assert f"{files.main}:5: " in files.run("check").expect(2).err
    files.app.configure({"mysql": {"tls": "no"}})
    assert files.account() == "keeper@127.0.0.1"


@pytest.mark.quick
@pytest.mark.parametrize("line", ["ssl", "ssl-mode = REQUIRED", "ssl-verify-server-cert", "ssl-capath = DIR/conf.d",
                                  "ssl-ca = AUTHORITY\nssl-crl = DIR/absent.pem"])
def test_tls_that_the_file_asks_for_is_verified_even_on_loopback(files, line):
    files.write(f"{CLIENT}{line}\nhost = 127.0.0.1\nport = PORT\n")
    assert "tls_ca" in files.run("check", "--json").expect(4).json["reason"]


@pytest.mark.quick
def test_a_folder_of_authorities_is_trusted(files, authority):
    (files.app.folder / "conf.d/ca.pem").write_bytes(authority.ca.read_bytes())
    subprocess.run(["openssl", "rehash", files.app.folder / "conf.d"], check=True)
    files.write(CLIENT + "host = 127.0.0.1\nport = PORT\nuser = secure\nssl-capath = DIR/conf.d\n")
    assert files.account() == "secure@127.0.0.1"


def test_doctor_names_the_included_file_that_shows_the_password(files):
    def warnings():
        return [each for each in files.run("doctor", "--json").json["findings"] if each["subject"] == "passwords"]

    files.write("!includedir DIR/conf.d\n", login=CLIENT)
    for path in (files.main, files.app.config, files.app.folder / "conf.d/login.cnf"):
        path.chmod(0o644)
    warning, = warnings()
    assert "login.cnf" in warning["message"]
    subprocess.run(shlex.split(warning["fix"]), check=True)
    assert warnings() == []
