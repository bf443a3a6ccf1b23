"""Load `reflectrec serve` with real queries, from the same machine.

    cargo build --release
    python benches/serve.py MODEL QUERIES.jsonl [--requests 1000000] [--deep 4]

It checks the answers against `recommend --input`, then times requests that are sent 1,000 a second whatever
the server does, then sends as many as the server takes and watches its memory. --deep keeps so many queries
for deep mode in flight meanwhile. Needs Linux, and only the standard library.
"""

import argparse
import itertools
import json
import select
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path

from common import command, lines, serving

RATE = 1000


def request(query: object, route: str = "/v1/recommend") -> bytes:
    body = json.dumps(query).encode()
    return f"POST {route} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body


def connect(port: int) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def receive(connection: socket.socket) -> bytes:
    head, _, body = connection.recv(65536).partition(b"\r\n\r\n")
    if not head.startswith(b"HTTP/1.1 200"):
        raise ConnectionError(head + body)
    length = int(head.partition(b"content-length: ")[2].partition(b"\r")[0])
    return body + connection.recv(length - len(body), socket.MSG_WAITALL) if length > len(body) else body


def load(port: int, requests: Iterator[bytes], count: int, rate: float, width: int) -> list[float]:
    """Each request's seconds, from when it was due and not from when a connection came free."""
    idle, start, sent = deque(connect(port) for _ in range(width)), time.perf_counter(), 0
    due: dict[socket.socket, float] = {}
    seconds: list[float] = []
    while len(seconds) < count:
        while idle and sent < count and start + sent / rate <= time.perf_counter():
            connection = idle.popleft()
            connection.sendall(next(requests))
            due[connection], sent = start + sent / rate, sent + 1
        wait = max(0.0, start + sent / rate - time.perf_counter()) if idle and sent < count else None
        for connection in select.select(list(due), [], [], wait)[0]:
            receive(connection)
            seconds.append(time.perf_counter() - due.pop(connection))
            idle.append(connection)
    return seconds


def ask_deep(port: int, queries: list[dict[str, object]], modes: Counter[str]) -> None:
    connection = connect(port)
    for query in itertools.cycle(queries):
        connection.sendall(request(query | {"mode": "deep"}))
        try:
            modes[json.loads(receive(connection))["mode"]] += 1
        except ConnectionError:
            return


def measure(args: argparse.Namespace, port: int, pid: int) -> None:
    queries = [
        {name: value for name, value in json.loads(line).items() if name != "target"}
        for line in Path(args.queries).read_text().splitlines()
    ]
    printed = command("recommend", args.model, "--input", "-", text=lines(queries))
    connection, equal = connect(port), 0
    for query, line in zip(queries, printed.splitlines(), strict=True):
        connection.sendall(request(query))
        served = json.loads(receive(connection))
        equal += {name: value for name, value in served.items() if not name.endswith("_id")} == json.loads(
            line
        )
    print(f"{equal} of {len(queries)} answers equal those of recommend --input")

    modes: Counter[str] = Counter()
    for n in range(args.deep):
        threading.Thread(target=ask_deep, args=(port, queries[n :: args.deep], modes), daemon=True).start()
    requests = itertools.cycle([request(query) for query in queries])
    seconds = sorted(load(port, requests, 30 * RATE, RATE, 64))
    quantiles = (f"p{part} {1000 * seconds[len(seconds) * part // 100]:.2f} ms" for part in (50, 90, 99))
    print(f"At {RATE} a second: {', '.join(quantiles)}", flush=True)
    if args.deep:
        print(f"Meanwhile, queries for deep mode were answered in: {dict(modes)}")

    for part in range(1, 6):
        start = time.perf_counter()
        load(port, requests, args.requests // 5, float("inf"), 16)
        rate = args.requests // 5 / (time.perf_counter() - start)
        resident = int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0])
        print(f"{part * args.requests // 5} requests: {rate:.0f} a second, {resident // 1024} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("queries")
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--deep", type=int, default=0)
    args = parser.parse_args()
    with serving(args.model) as (port, pid):
        measure(args, port, pid)


if __name__ == "__main__":
    main()
