"""Time the embedded engine against PyTorch f32, and compare their scores.

    cargo build --release --example ask
    python benches/engine.py [ITEMS.csv [MODEL]]

Prompts are made of the file's titles, or of the demo's. Needs torch and transformers. Both sides read the
same tokens and take turns, so a slow moment of the machine falls on both.
"""

import csv
import json
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).parent.parent
ITEMS = sys.argv[1] if len(sys.argv) > 1 else ROOT / "crates/cli/src/demo/films.csv"
NAME = sys.argv[2] if len(sys.argv) > 2 else "HuggingFaceTB/SmolLM2-360M-Instruct"
ROUNDS = 5


def listing(titles: list[str]) -> str:
    return "Films that one person watched:" + "".join(f"\n- {title}" for title in titles) + "\n-"


class Ours:
    def __init__(self) -> None:
        command = [str(ROOT / "target/release/examples/ask"), NAME]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def score(self, prefix: str, texts: list[str]) -> Any:
        assert self.process.stdin and self.process.stdout
        branches = [{"context": "", "text": text} for text in texts]
        request = {"prefix": prefix, "continuations": branches, "max_tokens": 64}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


class Peer:
    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(NAME)
        self.model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)

    @torch.inference_mode()
    def score(self, prefix: str, text: str) -> float:
        tokens = self.tokenizer.encode(text, add_special_tokens=False)
        ids = torch.tensor([self.tokenizer.encode(prefix) + tokens[:-1]])
        logits = self.model(ids, logits_to_keep=len(tokens), use_cache=False).logits[0]
        return float(logits.log_softmax(-1)[range(len(tokens)), tokens].sum())


def main() -> None:
    with open(ITEMS, encoding="utf-8") as file:
        titles = [row["title"] for row in csv.DictReader(file)]
    draw, ours, peer = random.Random(0), Ours(), Peer()

    for length in (12, 40, 100):
        our_rates, peer_rates, sizes = [], [], []
        for n in range(ROUNDS + 1):
            # A new first token, so that the engine cannot reuse the last prompt.
            prefix = f"{n} {listing(draw.sample(titles, length))}"
            answer = ours.score(prefix, [" The"])
            start = time.perf_counter()
            peer.score(prefix, " The")
            if n:
                peer_rates.append(answer["tokens"] / (time.perf_counter() - start))
                our_rates.append(answer["tokens"] / answer["seconds"])
                sizes.append(answer["tokens"])
        our_rate, peer_rate = statistics.median(our_rates), statistics.median(peer_rates)
        print(
            f"{statistics.median(sizes):.0f} tokens: {our_rate:.0f} tokens/s, "
            f"PyTorch {peer_rate:.0f}, ratio {our_rate / peer_rate:.2f}"
        )

    our_scores, peer_scores = [], []
    for _ in range(6):
        prefix, texts = listing(draw.sample(titles, 5)), [f" {title}" for title in draw.sample(titles, 20)]
        our_scores += [answer["logprob"] for answer in ours.score(prefix, texts)["answers"]]
        peer_scores += [peer.score(prefix, text) for text in texts]
    print(f"correlation over {len(our_scores)} scores: {statistics.correlation(our_scores, peer_scores):.4f}")


if __name__ == "__main__":
    main()
