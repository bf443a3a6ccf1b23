"""Read, sort and group a made-up log here and in pandas, and compare time and memory.

    cargo build --release
    python benches/reading.py [MILLIONS_OF_EVENTS...]

The log is unsorted, with a user for every 10 events and an item for every 100. Needs pandas.
"""

import os
import subprocess
import sys
import tempfile
import time

from common import BINARY

# Each side runs in a process of its own, so that its peak memory is its own.
WRITE = """
import sys, numpy as np, pandas as pd
count, rng = int(sys.argv[2]), np.random.default_rng(0)
pd.DataFrame({
    "user_id": np.char.add("u", rng.integers(0, count // 10, count).astype(str)),
    "item_id": np.char.add("i", (count // 100 * rng.random(count) ** 3).astype(int).astype(str)),
    "timestamp": rng.integers(1_600_000_000, 1_700_000_000, count),
}).to_csv(sys.argv[1], index=False)
"""
PANDAS = """
import sys, pandas as pd
log = pd.read_csv(sys.argv[1]).sort_values("timestamp", kind="stable")
log.groupby("user_id", sort=False).indices
"""


def measure(command: list[str]) -> tuple[float, float]:
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    for millions in [int(count) for count in sys.argv[1:]] or [1, 10]:
        with tempfile.NamedTemporaryFile(suffix=".csv") as log:
            measure([sys.executable, "-c", WRITE, log.name, str(millions * 1_000_000)])
            sides = {"reflectrec": [str(BINARY), "inspect"], "pandas": [sys.executable, "-c", PANDAS]}
            for name, command in sides.items():
                seconds, megabytes = min(measure([*command, log.name]) for _ in range(2))
                print(f"{millions} million events, {name}: {seconds:.2f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
