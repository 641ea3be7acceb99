"""A real S3 server on loopback. Import both fixtures, and ask for `bucket`."""

import secrets
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import fsspec
import pytest
from s3fs import S3FileSystem

from clickwake.local.child import Child
from clickwake.local.service import Service, start_and_wait
from clickwake.local.software import Software


class Minio(Service):
    software = Software("MinIO", ("minio-server >=2025",), download_mb=35)

    def __init__(self, folder):
        super().__init__(folder, None)
        self.url = f"http://{self.address}"
        self.key, self.secret = secrets.token_hex(8), secrets.token_hex(16)
        argv = [self.software.prefix / "bin/minio", "server", self.folder / "data", "--address", self.address]
        env = {
            "MINIO_ROOT_USER": self.key,
            "MINIO_ROOT_PASSWORD": self.secret,
            # It would otherwise ask the internet for a newer version, and open a console on every interface.
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        self.child = Child("MinIO", [*argv, "--certs-dir", self.folder], self.folder / "minio.log", env)

    def _launch(self):
        start_and_wait(self.child, self._ready)

    def _ready(self):
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"{self.url}/minio/health/cluster"):
            return True
        return False


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3_server, monkeypatch, tmp_path):
    """A new bucket's URL. The environment names its server as a user's would, so child processes reach it."""
    for name in ("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        "AWS_ENDPOINT_URL": s3_server.url,
        "AWS_ACCESS_KEY_ID": s3_server.key,
        "AWS_SECRET_ACCESS_KEY": s3_server.secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "no-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "no-credentials"),
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    # A client that fsspec has kept would go on with the environment that it first saw.
    S3FileSystem.clear_instance_cache()
    name = f"test-{secrets.token_hex(4)}"
    fsspec.filesystem("s3").mkdir(name)
    yield f"s3://{name}"
    S3FileSystem.clear_instance_cache()
