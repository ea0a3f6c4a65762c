"""A throw-away Gitea from conda-forge, offline and on loopback, with its data in an App's database."""

import fcntl
import getpass
import http.client
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, Optional

from application import App
from servers import Server
from support import PATIENCE, wait_until

CACHE = Path(os.environ.get("MUTUALD_SERVERS")
             or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mutuald-test")
PREFIX = CACHE / "gitea"
PROGRAM = PREFIX / "bin/gitea"
PASSWORD = "only-for-this-test"

SETTINGS = """
RUN_USER = {user}
WORK_PATH = {folder}
; Tests in a container are often run by root.
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = mysql
HOST = {socket}
NAME = {database}
USER = root
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$2$50
DISABLE_WEBHOOKS = true
[service]
AUTO_WATCH_ON_CHANGES = true
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[cron.check_repo_stats]
; Gitea's own recount would do the work that is being tested.
ENABLED = false
RUN_AT_START = false
[picture]
DISABLE_GRAVATAR = true
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[log]
LEVEL = Warn
"""


def is_obtainable() -> bool:
    return PROGRAM.exists() or shutil.which("micromamba") is not None


def install() -> None:
    """Fetch it, unless an earlier run has."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "gitea.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if PROGRAM.exists():
            return
        made = subprocess.run(["micromamba", "create", "-q", "-y", "-p", str(PREFIX), "--override-channels",
                               "-c", "conda-forge", "gitea=1.25", "git"], capture_output=True, text=True)
        if made.returncode != 0:
            shutil.rmtree(PREFIX, ignore_errors=True)
        assert made.returncode == 0, made.stdout + made.stderr


class Gitea(Server):
    """Its only user at first is the administrator, named boss."""

    def __init__(self, app: App) -> None:
        super().__init__([], tcp=True)
        install()
        self.settings = self.folder / "app.ini"
        self.settings.write_text(SETTINGS.format(user=getpass.getuser(), folder=self.folder, port=self.port,
                                                 socket=app.mysql.socket, database=app.database))
        self.token = ""
        self.start()
        made = subprocess.run(self.program("admin", "user", "create", "--admin", "--username", "boss", "--password",
                                           PASSWORD, "--email", "boss@example.com", "--access-token"),
                              capture_output=True, text=True, timeout=PATIENCE)
        assert made.returncode == 0, made.stdout + made.stderr
        self.token = next(line for line in made.stdout.splitlines() if "Access token" in line).split()[-1]

    def program(self, *arguments: str) -> list[str]:
        return ["env", "-i", f"HOME={self.folder}", f"USER={getpass.getuser()}", f"PATH={PREFIX}/bin:/usr/bin:/bin",
                str(PROGRAM), "--config", str(self.settings), *arguments]

    def command(self) -> list[str]:
        return self.program("web")

    def answers(self) -> bool:
        try:
            return bool(self.call("GET", "/version"))
        except ConnectionError:
            return False

    def call(self, method: str, path: str, user: Optional[str] = None, **body: object) -> Any:
        """One request to the API, in the name of `user`. It must succeed."""
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"token {self.token}"} if self.token else {}
        headers |= {"Sudo": user} if user else {}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request(method, "/api/v1" + path, json.dumps(body) if body else None, headers)
            response = connection.getresponse()
            text = response.read()
        finally:
            connection.close()
        assert response.status < 300, (method, path, response.status, text, self.log.read_text()[-2000:])
        return json.loads(text) if text else None

    def add_user(self, name: str) -> None:
        self.call("POST", "/admin/users", username=name, email=f"{name}@example.com", password=PASSWORD,
                  must_change_password=False)

    def watch_by_pushing(self, user: str, repository: str) -> None:
        """Commit a file, which makes its author a watcher of a special kind."""
        self.call("PUT", f"/repos/{repository}/collaborators/{user}", permission="write")
        self.call("POST", f"/repos/{repository}/contents/{user}.txt", user, content="aGVsbG8K")
        wait_until(lambda: user in [each["login"] for each in self.call("GET", f"/repos/{repository}/subscribers")],
                   f"{user} to watch {repository}")
