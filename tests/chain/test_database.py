from contextlib import closing
from urllib.parse import urlsplit

import pytest

from chain.migrations import SCHEMA
from clickwake.local import MySql as LocalMySql
from clickwake.local import free_port
from core.errors import ClickwakeError, OutageError
from core.mysql import Database
from core.settings import MySql
from tests.cli import refusal
from tests.secure_services import Certificates


def ask(sql="SELECT 1", **settings):
    with closing(Database(MySql(**settings))) as database:
        return database.query(sql)


def stops(match, **settings):
    with pytest.raises(ClickwakeError, match=match) as caught:
        ask(**settings)
    assert not isinstance(caught.value, OutageError)
    assert "hunter2" not in str(caught.value)


def test_tls_checks_the_server_and_shows_a_client_certificate(tmp_path):
    certificates = Certificates(tmp_path)
    server_cert, server_key = certificates.issue("server")
    cert, key = certificates.issue("client")
    args = [f"--ssl-ca={certificates.ca}", f"--ssl-cert={server_cert}", f"--ssl-key={server_key}"]
    with LocalMySql(tmp_path, args=args) as server:
        ask("ALTER USER CURRENT_USER() IDENTIFIED BY 'p@ss/ü' REQUIRE X509", url=server.address)
        account = {"url": f"mysql://clickwake@127.0.0.1:{server.port}/clickwake", "password": "p@ss/ü"}
        assert ask(**account, tls={"ca": certificates.ca, "cert": cert, "key": key}) == ((1,),)
        stops("Access denied", **account, tls={"ca": certificates.ca})
        stops("certificate verify failed", **account, tls={"enabled": True})
        server.child.kill()


def test_a_wrong_password_or_address_stops_and_a_silent_port_is_an_outage(services):
    url = services.mysql.address
    stops("Access denied", url=url, password="hunter2")
    stops("Unknown database", url=f"{url}_other")
    for bad in ("postgres://u:hunter2@h/d", "mysql://u:hunter2@h", "mysql://u:hunter2@h:x/d", f"{url}?ssl=1"):
        stops("mysql.url must read", url=bad)
    with pytest.raises(OutageError):
        ask(url=url.replace(f":{urlsplit(url).port}/", f":{free_port()}/"))


def test_migrations_run_in_order_once_and_a_newer_schema_is_refused(rig, monkeypatch):
    assert "holds no ledger" in refusal("ledger", "receipt", "ann", settings=rig.overrides)
    rig.sql(SCHEMA.migrations[0][0])  # As far as a crash let the first one get.
    rig.write(rig.consent("ann"))
    with monkeypatch.context() as patch:
        patch.setattr(SCHEMA, "migrations", (*SCHEMA.migrations, ("CREATE TABLE later (a INT)",)))
        assert rig.write() == rig.write() == 1
    assert rig.sql("SELECT version FROM ledger_migrations") == ((1,), (2,))
    with pytest.raises(ClickwakeError, match="at version 2"):
        rig.write()
