"""Baselines whose pins conflict with Clickwake's, installed outside its environment."""

import subprocess
import sys
from importlib import invalidate_caches

from xxhash import xxh32_hexdigest

from clickwake.local.software import cache_dir

# Quix Streams pins an older pydantic. The rest is what it imports beyond the `bench` extra.
STREAMING = (
    "bytewax==0.21.1",
    "confluent-kafka==2.12.2",
    "quixstreams==3.28.1",
    "authlib==1.10.0",
    "cachetools==8.0.5",
    "fastavro==1.16.0",
    "joserfc==1.8.0",
    "jsonpath-ng==1.18.0",
    "orjson==3.13.0",
    "rocksdict==0.3.29",
)


def install_apart(*pins: str) -> None:
    """Into the cache and last on the path, where they cannot displace the environment's own packages."""
    folder = cache_dir() / f"bench-{sys.implementation.cache_tag}-{xxh32_hexdigest(' '.join(pins).encode())}"
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.partial")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
        subprocess.run([*pip, "--target", draft, *pins], check=True, stdout=sys.stderr)
        draft.rename(folder)
    sys.path.append(str(folder))
    invalidate_caches()
