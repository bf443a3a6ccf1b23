"""Fast mode through each interface, against RecTools' SASRec. peers.py runs these.

The peer is given a model in memory, and for a batch a data set that is already made.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import reflectrec
from common import BINARY, command, latency, row, seconds, serving
from sasrec import Peer, sessions
from serve import connect, receive, request

NAME = "RecTools' `recommend`"


def rested(work: Callable[[], object]) -> float:
    # PyTorch's threads go on spinning for a while after its turn.
    time.sleep(0.4)
    return seconds(work)


def batch(folder: str, path: Path, peer: Peer, histories: list[list[str]]) -> None:
    queries = [{"items": history} for history in histories]

    def by_command() -> None:
        with path.with_name("answers.jsonl").open("w") as out:
            subprocess.run([BINARY, "recommend", folder, "--input", path], stdout=out, check=True)

    def by_http() -> None:
        for start in range(0, len(queries), 256):
            connection.sendall(request({"queries": queries[start : start + 256]}, "/v1/recommend/batch"))
            json.loads(receive(connection))

    with serving(folder) as (port, _), connect(port) as connection:
        sides: dict[str, Callable[[], object]] = {
            "`recommend --input`, with loading": by_command,
            "Python": partial(reflectrec.load(folder).recommend_many, histories, progress=False),
            "HTTP, 256 a request": by_http,
        }
        works: list[Callable[[], object]] = [partial(peer.recommend, sessions(histories)), *sides.values()]
        theirs, *ours = zip(*([rested(work) for work in works] for _ in range(15)), strict=True)
    for side, times in zip(sides, ours, strict=True):
        row(f"{len(queries):,} queries: {side}", median(times), NAME, median(theirs))
    print(f"The peer's batch took from {min(theirs):.2f} to {max(theirs):.2f} s", file=sys.stderr)


def single(folder: str, path: Path, peer: Peer, histories: list[list[str]]) -> None:
    def mean(ask: Callable[[list[str]], object], count: int) -> float:
        return seconds(lambda: [ask(history) for history in histories[:count]]) / len(histories[:count])

    def by_http(history: list[str]) -> None:
        connection.sendall(request({"items": history}))
        json.loads(receive(connection))

    model = reflectrec.load(folder)
    with serving(folder) as (port, _), connect(port) as connection:
        sides: dict[str, Callable[[], float]] = {
            "Rust": lambda: latency(folder, path),
            "Python": lambda: mean(model.recommend, 5000),
            "HTTP": lambda: mean(by_http, 2000),
        }
        works = [lambda: mean(lambda history: peer.recommend(sessions([history])), 100), *sides.values()]
        theirs, *ours = map(median, zip(*([work() for work in works] for _ in range(5)), strict=True))
    for side, own in zip(sides, ours, strict=True):
        row(f"one query: {side}", own, NAME, theirs)
    start = median(seconds(command, "recommend", folder, *history) for history in histories[:41])
    print(f"| one query: `recommend`, from process start | {1000 * start:.0f} ms | | | |", flush=True)
