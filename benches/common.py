"""What the benchmarks share."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
BINARY = ROOT / "target/release/reflectrec"
HEADING = "| Work | Ours | Peer | The peer's | Ratio |\n|---|---|---|---|---|"


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def command(*arguments: object, text: str = "") -> str:
    done = subprocess.run([BINARY, *map(str, arguments)], input=text, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def latency(model: Path | str, queries: Path) -> float:
    """The mean seconds of a query to the Rust library."""
    return float(subprocess.check_output([ROOT / "target/release/examples/latency", model, queries])) / 1e6


def lines(values: list[Any]) -> str:
    return "".join(json.dumps(value) + "\n" for value in values)


def row(work: str, ours: float, peer: str, theirs: float, tokens: bool = False) -> None:
    """Both figures are seconds: in all, or with `tokens` for each token."""

    def show(time: float) -> str:
        if tokens:
            return f"{1 / time:,.0f} tokens/s"
        return f"{time:.3g} s" if time > 0.1 else f"{1000 * time:.3g} ms"

    print(f"| {work} | {show(ours)} | {peer} | {show(theirs)} | {theirs / ours:.1f} |", flush=True)


@contextmanager
def serving(model: Path | str, *flags: str) -> Iterator[tuple[int, int]]:
    """Gives the port and the process id of a server with an empty log and cache."""
    with tempfile.TemporaryDirectory() as folder:
        places = ["--listen", "127.0.0.1:0", "--log", f"{folder}/log", "--cache-dir", folder]
        line = [str(BINARY), "serve", str(model), *places, *flags]
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert server.stderr
                greeting = next(said for said in server.stderr if "127.0.0.1:" in said)
                yield int(greeting.rpartition(":")[2]), server.pid
            finally:
                server.terminate()
                server.communicate()
