"""A local MySQL."""

import asyncio
import os
import secrets
import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import SecretStr

from clickwake.local.child import Child
from clickwake.local.service import HOST, Service, start_and_wait
from clickwake.local.software import Report, Software
from core import settings
from core.errors import ClickwakeError

if TYPE_CHECKING:
    from rattler import Client

_TEMPLATE = "new-data"
# The account that the server creates has no password, and is locked before the port opens.
_ACCOUNTS = """\
ALTER USER root@localhost ACCOUNT LOCK;
CREATE DATABASE IF NOT EXISTS clickwake;
CREATE USER IF NOT EXISTS clickwake@'{host}' IDENTIFIED BY '{password}';
GRANT ALL ON *.* TO clickwake@'{host}';
"""


def _server(prefix: Path, data: Path) -> list[str | Path]:
    # It refuses to run as root unless told to.
    as_root = ["--user=root"] if os.geteuid() == 0 else []
    return [prefix / "bin/mysqld", "--no-defaults", f"--datadir={data}", *as_root]


async def _add_template(prefix: Path, _client: "Client", _report: Report) -> None:
    """Initialising a data folder takes many seconds, and copying one a fraction of one."""
    server = await asyncio.create_subprocess_exec(
        *_server(prefix, prefix / _TEMPLATE),
        *("--initialize-insecure", "--innodb-redo-log-capacity=8M", "--innodb-doublewrite=OFF"),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await server.communicate()
    if server.returncode:
        raise ClickwakeError(f"mysqld could not initialise its data:\n{output.decode(errors='replace')}")
    (prefix / _TEMPLATE / "auto.cnf").unlink()  # The server's identity, which each copy makes anew.


class MySql(Service):
    """MySQL with one empty database, `clickwake`. What it has committed survives a kill.

    `args` follow the usual ones on `mysqld`'s command line, where the last word wins.
    """

    software = Software(
        "MySQL", ("mysql-server 9.*",), download_mb=50, finish=_add_template, finish_share=0.6
    )

    def __init__(self, folder: Path, *, port: int | None = None, args: Sequence[str | Path] = ()) -> None:
        super().__init__(folder, port)
        self.data = self.folder / "mysql-data"
        self._accounts = self.folder / "mysql-accounts.sql"
        argv: list[str | Path] = [
            *_server(self.software.prefix, self.data),
            f"--init-file={self._accounts}",
            f"--bind-address={HOST}",
            f"--port={self.port}",
            "--socket=",
            "--mysqlx=OFF",
            "--skip-name-resolve",
            "--skip-log-bin",
            "--performance-schema=OFF",
            "--secure-file-priv=NULL",
            "--innodb-buffer-pool-size=256M",
            *args,
        ]
        self.child = Child("MySQL", argv, self.folder / "mysql.log")

    @property
    def address(self) -> str:
        return f"mysql://clickwake:{self._password()}@{super().address}/clickwake"

    def add_database(self) -> str:
        """Make another empty database, and return its address."""
        from core.mysql import Database

        name = f"clickwake_{secrets.token_hex(4)}"
        with closing(Database(settings.MySql(url=SecretStr(self.address)))) as server:
            server.query(f"CREATE DATABASE {name}")
        return f"{self.address.rpartition('/')[0]}/{name}"

    def _password(self) -> str:
        path = self.folder / "mysql-password"
        if not path.exists() or not path.stat().st_size:
            self.folder.mkdir(parents=True, exist_ok=True)
            _write_private(path, secrets.token_hex(16))
        return path.read_text()

    def _launch(self) -> None:
        if not self.data.exists():
            copy = self.data.with_suffix(".partial")
            shutil.copytree(self.software.prefix / _TEMPLATE, copy, dirs_exist_ok=True)
            copy.rename(self.data)
        _write_private(self._accounts, _ACCOUNTS.format(host=HOST, password=self._password()))
        start_and_wait(self.child, lambda: "ready for connections" in self.child.log_tail())


def _write_private(path: Path, text: str) -> None:
    path.touch(0o600)
    path.write_text(text)
