"""Each image's install step, in a new environment and from only the files that Docker would be sent.

The trainer's brings torch, and is left to the command in docs/deploy.md.
"""

import os
import shutil
import subprocess
import venv
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("image", "has", "lacks"), [("roles", "faust", "torch"), ("triton", "numpy-1.26.4.dist-info", "scipy")]
)
def test_an_image_installs_all_that_its_programs_import(image, has, lacks, tmp_path):
    source, folder = tmp_path / "source", tmp_path / "venv"
    (source / "docker").mkdir(parents=True)
    for name in (line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, source / name)
    venv.create(folder, symlinks=True)
    # pip is told of a company's own authority by other means than uv is.
    env = os.environ | {"PATH": f"{Path(find_uv_bin()).parent}:{os.defpath}", "UV_SYSTEM_CERTS": "1"}
    argv = [source / "docker/install", image, folder / "bin/python"]
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    installed = {path.name for path in folder.glob("lib/*/site-packages/*")}
    assert has in installed
    assert lacks not in installed
    shutil.rmtree(folder)
