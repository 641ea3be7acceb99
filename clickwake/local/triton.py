"""A local Triton Inference Server, with a Python environment of its own."""

import asyncio
import hashlib
import os
import platform
import secrets
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import core
import stream
from clickwake.local.child import Child
from clickwake.local.service import HOST, Service, start_and_wait
from clickwake.local.software import Report, Software, cache_dir
from core.errors import ClickwakeError

if TYPE_CHECKING:
    from rattler import Client

PYTHON = "3.11"
SPECS = (
    f"python {PYTHON}.*",
    # Under numpy 2 this Triton's Python backend silently corrupts input tensors.
    "numpy ==1.26.4",
    "libblas * *openblas",
    "numba ==0.68.0",
    "msgspec ==0.20.0",
    "safetensors ==0.8.0",
    "python-xxhash ==3.7.0",
    "fsspec ==2026.9.0",
    "pip",
)
WHEEL = "nvidia-pytriton==0.7.0"
WHEEL_SHA256 = {
    "x86_64": "21f063ff93bb426d0c06b7a55e7eb9efcfe62c0dddd9a908e9877e18710128df",
    "aarch64": "f99e07ee56fe065337453956afba17d2673e02ec6a632c3de26ce6e7b32a0898",
}
OLDEST_GLIBC = (2, 35)
SERVER = "wheel/pytriton/tritonserver"
# The backend's Python ignores PYTHONPATH, so a .pth file reads this variable in its place.
PACKAGES_VARIABLE = "TRITON_CLICKWAKE_PACKAGES"
REHEARSAL = """
import sys
from core.registry import Registry
from stream.scoring import warmed
warmed(Registry(sys.argv[1]).load())
"""


async def _add_server(prefix: Path, _client: "Client", _report: Report) -> None:
    """Unpack the server from NVIDIA's wheel, and join it to the environment's Python."""
    requirements = prefix / "requirements.txt"
    requirements.write_text(f"{WHEEL} --hash=sha256:{WHEEL_SHA256[platform.machine()]}\n")
    pip = await asyncio.create_subprocess_exec(
        *(prefix / "bin/python", "-I", "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"),
        *("--no-cache-dir", "--no-user", "--target", prefix / "wheel", "--requirement", requirements),
        env=os.environ | {"PIP_REQUIRE_VIRTUALENV": "0", "TMPDIR": str(prefix)},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await pip.communicate()
    if pip.returncode:
        raise ClickwakeError(f"pip could not fetch {WHEEL}:\n{output.decode(errors='replace')}")
    server = prefix / SERVER
    shutil.copy(
        server / f"python_backend_stubs/{PYTHON}/triton_python_backend_stub", server / "backends/python"
    )
    (prefix / f"lib/python{PYTHON}/site-packages/clickwake.pth").write_text(
        f"import os, sys; sys.path += filter(None, [os.environ.get({PACKAGES_VARIABLE!r})])\n"
    )


class Triton(Service):
    """Triton 2.51 with gRPC alone and no model: a client loads one through the load API.

    Its Python can import this installation's `core` and `stream`, and none of its other packages.
    `args` are added to `tritonserver`'s command line.
    """

    software = Software("Triton", SPECS, download_mb=175, finish=_add_server, finish_share=0.3)

    def __init__(self, folder: Path, *, port: int | None = None, args: Sequence[str | Path] = ()) -> None:
        super().__init__(folder, port)
        prefix = self.software.prefix
        self._packages = [Path(package.__file__ or "").resolve().parent for package in (core, stream)]
        # One for each installation, and the same at every start, since numba's cache goes by path.
        installation = hashlib.sha256(bytes(self._packages[0])).hexdigest()[:16]
        self._home = cache_dir() / "installations" / f"{prefix.name}-{installation}"
        shared_memory = f"clickwake_{secrets.token_hex(8)}_"
        argv: list[str | Path] = [
            prefix / SERVER / "bin/tritonserver",
            # Relative, because Triton hands it to a shell unquoted and the cache's path may hold a space.
            "--backend-directory=backends",
            f"--backend-config=python,shm-region-prefix-name={shared_memory}",
            f"--model-repository={self.folder / 'models'}",
            "--model-control-mode=explicit",
            "--strict-readiness=false",
            "--exit-timeout-secs=5",
            "--allow-http=false",
            "--allow-metrics=false",
            f"--grpc-address={HOST}",
            f"--grpc-port={self.port}",
            *args,
        ]
        self._env = {
            # PATH chooses the backend's Python.
            "PATH": f"{prefix / 'bin'}:{os.defpath}",
            "LD_LIBRARY_PATH": str(prefix / "lib"),
            PACKAGES_VARIABLE: str(self._home / "packages"),
            # Apart from the host's cache, whose code was compiled against another numpy.
            "NUMBA_CACHE_DIR": str(self._home / "numba"),
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_NUM_THREADS": "1",
        }
        litter = [Path("/dev/shm") / f"{shared_memory}*"]
        # The backend imports from its working folder first, and the user's may hold a `core` of its own.
        self.child = Child(
            "Triton", argv, self.folder / "triton.log", self._env, cwd=prefix / SERVER, litter=litter
        )

    def rehearsal(self, registry: str) -> Child:
        """A process that fills the started server's numba cache, by scoring with a registry's model."""
        argv: list[str | Path] = [self.software.prefix / "bin/python", "-I", "-c", REHEARSAL, registry]
        return Child("Triton's rehearsal", argv, self.folder / "rehearsal.log", self._env)

    @staticmethod
    def supported() -> bool:
        """Whether NVIDIA's build runs here: Linux with glibc 2.35 or later, on x86-64 or ARM64."""
        library, version = platform.libc_ver()
        return (
            sys.platform == "linux"
            and platform.machine() in WHEEL_SHA256
            and library == "glibc"
            and tuple(map(int, version.split("."))) >= OLDEST_GLIBC
        )

    def start(self) -> Self:
        if not self.supported():
            raise ClickwakeError(
                "A local Triton needs Linux with glibc 2.35 or later, on x86-64 or ARM64. "
                "Score in-process here, or set the address of your own Triton."
            )
        return super().start()

    def _launch(self) -> None:
        (self.folder / "models").mkdir(exist_ok=True)
        # Links, because the folder that holds these packages may also hold numpy 2.
        (self._home / "packages").mkdir(parents=True, exist_ok=True)
        for package in self._packages:
            with suppress(FileExistsError):
                (self._home / "packages" / package.name).symlink_to(package)
        start_and_wait(self.child, lambda: "Started GRPCInferenceService" in self.child.log_tail())
