"""The admin socket, and clients that behave badly."""

import os
import resource
import socket
import stat

import pytest

from daemons import answer, ask, await_last_run, busy, connect, drift, queue, run, run_count, serve
from programs import mutualctl
from support import wait_until


def test_the_socket_is_closed_to_others_whatever_the_umask(app):
    serve(app, umask=0)
    assert stat.S_IMODE(app.admin_socket.stat().st_mode) == 0o600


def test_a_second_daemon_is_refused_and_leaves_the_socket_alone(app):
    daemon = serve(app)
    assert "already listening" in app.run("serve").expect(3).err
    assert daemon.status()["state"] == "idle"


def test_a_file_in_the_sockets_place_is_kept(app):
    app.admin_socket.write_text("precious")
    assert "not a socket" in app.run("serve").expect(2).err
    assert app.admin_socket.read_text() == "precious"


def test_an_overlong_socket_path_is_a_clear_error(app):
    path = f"{app.folder}/".ljust(120, "s")
    app.configure({"daemon": {"socket": path}})
    for result in (app.run("serve"), mutualctl("-s", path, "status")):
        assert "107" in result.expect(2).err


@pytest.mark.parametrize("arguments, code, complaint", [
    (["status"], 4, "is mutuald running"),
    ([], 2, "one command"),
    (["stauts"], 2, "did you mean status"),
    (["run", "7"], 2, "one command"),
    (["run", "--nonsense"], 2, "--help"),
    (["pause", "--wait"], 2, "only run"),
    (["run", "--check", "--force"], 2, "nothing to --force"),
    (["run", "--user", ""], 2, "not empty"),
    (["run", "--user", os.fsdecode(b"\xff")], 2, "UTF-8"),
    (["run", *["--user=1"] * 10001], 2, "10000"),
], ids=lambda value: str(value)[:30])
def test_mutualctl_explains_mistakes(app, arguments, code, complaint):
    assert complaint in mutualctl("-s", app.admin_socket, *arguments).expect(code).err


def test_mutualctl_needs_no_secret(app):
    serve(app)
    app.configure({"mysql": {"password_file": "absent"}})
    assert mutualctl("-c", app.config, "status", "--json").expect(0).json["state"] == "idle"


def test_garbled_requests_get_an_error_and_start_nothing(app):
    daemon = serve(app)
    for line in (b"", b"run", b"\xff\x00\xfe", b"[]", b'{"command":"run","users":[]}', b"[" * 100000,
                 b'{"command":"run","user":["1"]}', b'{"command":"run","users":[1]}',
                 b'{"command":"run","users":"1"}', b'{"command":"run","force":"no"}',
                 b'{"command":"run","users":["1\\u00002"]}', b'{"command":"status","command":"run"}'):
        client = connect(daemon)
        client.sendall(line + b"\n")
        assert answer(client)["exit"] == 2, line
    assert (run_count(daemon), daemon.status()["state"]) == (0, "idle")


def test_an_endless_request_is_cut_off(app):
    daemon = serve(app)
    with connect(daemon) as client, pytest.raises((BrokenPipeError, ConnectionResetError)):
        client.sendall(b"x" * (16 << 20))
    assert daemon.status()["state"] == "idle"


def test_a_request_may_come_a_byte_at_a_time_from_a_client_that_then_stops_writing(app):
    client = connect(serve(app))
    for byte in b'{"command":"run","wait":true}\r\n':
        client.send(bytes([byte]))
    client.shutdown(socket.SHUT_WR)
    assert answer(client)["report"]["outcome"] == "clean"


def test_silent_clients_lock_nobody_out_and_are_dropped(app, cleanup):
    daemon = serve(app)
    crowd = [cleanup.enter_context(connect(daemon)) for _ in range(300)]
    run(daemon, outcome="clean")
    assert all(client.recv(1) == b"" for client in crowd)


def test_a_run_outlives_the_client_that_hung_up(app, relay):
    drift(app)
    daemon = serve(app)
    for _ in range(20):
        ask(daemon, command="metrics").close()
    with busy(daemon, relay) as client:
        client.kill()
    await_last_run(daemon, outcome="repaired")


def test_waiting_clients_are_bounded_so_that_cancel_still_gets_through(app, relay, cleanup):
    drift(app)
    daemon = serve(app)
    with busy(daemon, relay):
        crowd = [cleanup.enter_context(queue(daemon)) for _ in range(63)]
        assert "leave out --wait" in daemon.ctl("run", "--wait").expect(3).err
        daemon.ctl("cancel").expect(0)
        assert {answer(client)["exit"] for client in crowd} == {4}


def test_the_daemon_outlives_a_shortage_of_descriptors(app):
    daemon = serve(app)
    daemon.status()
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (40, limits[1]))
    crowd = [connect(daemon) for _ in range(60)]
    wait_until(lambda: len(os.listdir(f"/proc/{daemon.pid}/fd")) >= 40)
    for client in crowd:
        client.close()
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
    run(daemon, outcome="clean")
