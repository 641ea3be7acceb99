import subprocess
import sys
from importlib.metadata import version

import pytest

from clickwake.cli.terminal import printable
from tests.cli import refusal, run


def without(modules, *args):
    """Run the command in a process where these modules cannot be imported."""
    code = f"import sys; sys.modules.update(dict.fromkeys({modules})); import clickwake.__main__"
    return subprocess.run([sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True)


def test_help_imports_nothing_slow():
    result = without(["torch", "numba", "numpy", "pydantic", "kafka", "faust", "polars", "web3"], "--help")
    assert result.returncode == 0, result.stderr
    assert "evaluate" in result.stdout


def test_a_privacy_request_does_not_wait_for_web3_to_be_imported():
    assert "privacy.secret is not set" in without(["web3"], "privacy", "erase", "ann").stderr


def test_version():
    assert run("--version").stdout == f"clickwake {version('clickwake')}\n"


@pytest.mark.parametrize(
    ("module", "args", "extra"),
    [
        ("torch", ["train", __file__], "train"),
        ("faust", ["worker"], "stream"),
        ("polars", ["archiver"], "archive"),
    ],
)
def test_a_missing_extra_is_named(module, args, extra):
    result = without([module], *args)
    assert result.returncode == 1
    assert f"'.[{extra}]'" in result.stderr
    assert "Traceback" not in result.stderr


def test_score_needs_no_torch(shared_registry, tmp_path):
    run("simulate", "--events", 200, "--out", tmp_path / "events.jsonl")
    args = "score", tmp_path / "events.jsonl", "--registry", shared_registry.location, "--out", "-"
    result = without(["torch"], *args)
    assert result.returncode == 0, result.stderr
    assert '"p_click"' in result.stdout


def test_bad_settings_name_the_setting():
    assert "topics.partitions" in refusal("models", "list", settings={"topics.partitions": "many"})


def test_a_name_in_an_error_is_only_text():
    message = refusal("train", "[/bold]\x1b[2J.jsonl")
    assert message == "Error: [/bold]\\u001b[2J.jsonl: No such file or directory.\n"


def test_printable_keeps_letters_and_escapes_controls():
    assert printable("né 東\x9b\u202e\n\x7f") == "né 東\\u009b\\u202e\\n\\u007f"


def test_a_closed_pipe_ends_quietly():
    argv = [sys.executable, "-m", "clickwake", "simulate", "--events", "20000"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b'{"type"')
        process.stdout.close()
        assert process.stderr.read() == b""
