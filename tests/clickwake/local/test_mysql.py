import psutil
import pymysql
import pytest

from clickwake.local import MySql
from core import settings
from core.mysql import Database


def test_commits_survive_a_kill_and_only_the_password_gets_in_from_loopback(tmp_path):
    folder = tmp_path / "données d'essai"
    with MySql(folder) as first:
        database = Database(settings.MySql(url=first.address))
        database.query("CREATE TABLE kept SELECT 7 AS number")
        database.close()
        first.child.kill()
    with MySql(folder) as second:
        database = Database(settings.MySql(url=second.address))
        assert database.query("SELECT number FROM kept") == ((7,),)
        database.close()
        sockets = psutil.Process(second.child.pid).net_connections("all")
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
        for user in ("root", "clickwake"):
            with pytest.raises(pymysql.OperationalError, match="Access denied"):
                pymysql.connect(host="127.0.0.1", port=second.port, user=user)
        assert (folder / "mysql-password").stat().st_mode & 0o077 == 0
        second.child.kill()
