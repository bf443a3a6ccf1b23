"""Train Re2LLM at the paper's size against a mock server that takes 200 ms a call.

    cargo build --release
    python benches/server.py EVENTS ITEMS [CONCURRENCY...]

The mock ranks at random and invents hints, so this measures calls and time, and no accuracy.
"""

import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from common import BINARY

LATENCY = 0.2


def reply(prompt: str) -> str:
    rng = random.Random(prompt)
    if "\nNew: " in prompt:
        # These two are the controls that a model must pass before it may compare hints.
        return "Yes" if "by that author" in prompt or "the latest items" in prompt else "No"
    if "Turn each cause" in prompt:
        return "\n".join(f"- Mind the pattern p{rng.randrange(1000)}." for _ in range(2))
    if "What mistakes" in prompt or "Candidates:" not in prompt:
        return "It went by fame alone."
    titles = [line for line in prompt.split("Candidates:")[1].splitlines() if line.startswith("- ")]
    return "\n".join(rng.sample(titles, min(10, len(titles))))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        prompt = "\n".join(turn["content"] for turn in request["messages"])
        text = reply(prompt)
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": len(text) // 4}
        body = json.dumps({"choices": [{"message": {"content": text}}], "usage": usage}).encode()
        time.sleep(LATENCY)
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for concurrency in sys.argv[3:] or ["32", "1"]:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "settings.toml").write_text(f"server.concurrency = {concurrency}")
            train = [str(BINARY), "train", sys.argv[1], "--items", sys.argv[2], "--method", "re2llm"]
            train += ["--llm", "openai:mock", "--llm-url", f"http://127.0.0.1:{server.server_port}"]
            train += [
                "--cache-dir",
                scratch,
                "--config",
                f"{scratch}/settings.toml",
                "--out",
                f"{scratch}/model",
            ]
            forecast = subprocess.run(
                [*train, "--dry-run"], check=True, capture_output=True, text=True
            ).stdout
            start = time.perf_counter()
            subprocess.run(train, check=True, capture_output=True)
            seconds = time.perf_counter() - start
            manifest = json.loads(Path(scratch, "model/model.json").read_text())
            print(next(line for line in forecast.splitlines() if line.startswith("Expect")))
            print(
                f"{concurrency} at once: {seconds:.1f} s, {manifest['report']['usage']}, {manifest['data']}",
                flush=True,
            )


if __name__ == "__main__":
    main()
