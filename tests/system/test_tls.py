"""TLS is verified or refused, and never quietly left out."""

import pytest

from servers import MysqlServer, RedisServer, is_mariadb
from support import free_port
from topologies import Authority, ask

PASSWORD = "not for the wire"


@pytest.fixture(scope="module")
def authority():
    return Authority()


@pytest.fixture(scope="module")
def secure_mysql(authority):
    with MysqlServer(*authority.mysql_options("DNS:localhost"), tcp=True) as server:
        yield server


@pytest.fixture(scope="module")
def secure_redis(authority):
    port = free_port()
    with RedisServer(*authority.redis_options("DNS:localhost", port), "--tls-auth-clients", "optional",
                     tcp=True) as server:
        server.tls_port = port
        yield server


def add_account(app, requirement=""):
    """An account that is new, so that MySQL has not cached its password."""
    app.sql(f"CREATE USER {app.database}@'%%' IDENTIFIED BY %s {requirement}", PASSWORD)
    app.sql(f"GRANT ALL ON *.* TO {app.database}@'%'")
    app.configure({"mysql": {"socket": None, "host": "localhost", "port": app.mysql.port, "user": app.database,
                             "password": PASSWORD}})


@pytest.fixture
def app(new_app, authority, secure_mysql, secure_redis):
    """Damaged data on servers whose certificates are for "localhost"."""
    app = new_app(mysql=secure_mysql, cache=secure_redis)
    app.fill()
    app.damage()
    add_account(app, "REQUIRE SSL")
    tls = {"tls": "yes", "tls_ca": authority.ca}
    app.configure({"mysql": tls, "redis": {"socket": None, "host": "localhost", "port": secure_redis.tls_port, **tls}})
    return app


def failure(app):
    result = app.run("check", "--json").expect(4)
    assert PASSWORD not in result.out + result.err
    return result.json["reason"]


@pytest.mark.quick
@pytest.mark.threads
def test_a_repair_runs_over_tls_to_both_servers(app):
    app.repair()
    app.assert_right()


@pytest.mark.quick
@pytest.mark.parametrize("section", ["mysql", "redis"])
@pytest.mark.parametrize("mistake", ["name", "authority", "no authority"])
def test_a_certificate_for_another_name_or_from_another_authority_is_refused(app, section, mistake):
    app.configure({section: {"host": "127.0.0.1"} if mistake == "name" else
                   {"tls_ca": Authority().ca if mistake == "authority" else None}})
    reason = failure(app)
    assert "tls_ca" in reason and f"[{section}]" in reason


@pytest.mark.quick
def test_a_loopback_address_is_verified_like_any_other_host(new_app, new_mysql, authority):
    app = new_app(mysql=new_mysql(*authority.mysql_options("IP:127.0.0.1"), tcp=True))
    app.befriend((1, 2))
    add_account(app, "REQUIRE SSL")
    app.configure({"mysql": {"host": "127.0.0.1", "tls": "yes", "tls_ca": authority.ca}})
    app.check()
    app.configure({"mysql": {"tls_ca": None}})
    app.run("check", env={"SSL_CERT_FILE": str(authority.ca)}).expect(0)
    app.configure({"mysql": {"tls_ca": Authority().ca, "password": "wrong"}})
    assert "tls_ca" in failure(app)


@pytest.mark.quick
@pytest.mark.parametrize("host, trusted", [("127.0.0.1", True), ("127.0.0.1", False), ("localhost", False)])
def test_a_certificate_is_judged_by_the_systems_authorities_before_the_password_is_sent(app, authority, host, trusted):
    app.configure({"mysql": {"host": host, "tls_ca": None, "password": "wrong"}})
    result = app.run("check", env={"SSL_CERT_FILE": str(authority.ca)} if trusted else {}).expect(4)
    assert "tls_ca" in result.err and "denied" not in result.err


@pytest.mark.quick
def test_mysql_without_tls_is_refused_until_the_configuration_allows_it(new_app, new_mysql, authority):
    app = new_app(mysql=new_mysql("--skip-ssl" if is_mariadb() else "--tls-version=", tcp=True))
    app.befriend((1, 2))
    add_account(app)
    app.configure({"mysql": {"tls": "yes", "tls_ca": authority.ca}})
    assert "tls = no" in failure(app)
    app.configure({"mysql": {"tls": "no", "tls_ca": None}})
    app.check()


def test_redis_without_tls_is_sent_no_password(app, secure_redis):
    ask(secure_redis, "CONFIG", "RESETSTAT")
    app.configure({"redis": {"port": secure_redis.port, "password": PASSWORD, "timeout": "1s"}})
    assert "tls" in failure(app)
    assert "cmdstat_auth" not in ask(secure_redis, "INFO", "commandstats")


def test_client_certificates_are_presented(app, authority, secure_redis, cleanup):
    app.sql(f"ALTER USER {app.database}@'%' REQUIRE X509")
    ask(secure_redis, "CONFIG", "SET", "tls-auth-clients", "yes")
    cleanup.callback(ask, secure_redis, "CONFIG", "SET", "tls-auth-clients", "optional")
    certificate, key = authority.issue("DNS:client")
    for section, name in (("mysql", "MySQL"), ("redis", "Redis")):
        assert name in failure(app)
        app.configure({section: {"tls_cert": certificate, "tls_key": key}})
    app.check(outcome="drift")


def test_a_file_that_is_no_certificate_is_named(app):
    app.configure({"redis": {"tls_ca": app.config}})
    assert f"{app.config} (tls_ca in [redis])" in failure(app)


@pytest.mark.quick
@pytest.mark.skipif(is_mariadb(), reason="caching_sha2_password is MySQL's")
@pytest.mark.parametrize("way", ["socket", "tls", "loopback"])
def test_caching_sha2_password_works_on_a_cold_cache(app, way):
    app.sql(f"ALTER USER {app.database}@'%%' IDENTIFIED WITH caching_sha2_password BY %s REQUIRE NONE", PASSWORD)
    app.sql("FLUSH PRIVILEGES")
    if way != "tls":
        app.configure({"mysql": {"tls": None, "tls_ca": None}})
    if way == "socket":
        app.configure({"mysql": {"host": None, "port": None, "socket": app.mysql.socket}})
    app.check(outcome="drift")
