import random
import subprocess
import sys

import pandas as pd
import pytest

KINDS = ["Tent", "Stove", "Lamp", "Boot", "Map", "Rope", "Knife", "Mug", "Hat", "Sock"]
# Reading drops the common tags from a title, and keeps this one.
MARKUP = "<svg onload=alert(1)>"


@pytest.fixture(scope="session")
def items():
    """Item n is of the kind n % 10. Stoves have markup in their titles."""
    rows = [(n, f"{KINDS[n % 10]} no. {n}{f' {MARKUP}' * (n % 10 == 1)}", KINDS[n % 10]) for n in range(200)]
    return pd.DataFrame(rows, columns=["item_id", "title", "category"])


@pytest.fixture(scope="session")
def events():
    """A stove follows every tent."""
    rng, rows = random.Random(0), []
    for user in range(150):
        kind = 1
        for step in range(5):
            kind = 1 if kind == 0 else rng.choice([0, 0, 2, 3, 4, 5, 6, 7, 8, 9])
            time = pd.Timestamp("2026-01-01") + pd.Timedelta(hours=user, minutes=step)
            rows.append((user, 10 * rng.randrange(20) + kind, time))
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REFLECTREC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def command():
    """The command that the wheel includes."""

    def run(*arguments):
        return subprocess.check_output([sys.executable, "-m", "reflectrec", *map(str, arguments)], text=True)

    return run
