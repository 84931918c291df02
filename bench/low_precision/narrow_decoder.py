#!/usr/bin/env python3
"""Times SmolLM2 with narrow weights against ONNX Runtime and llama.cpp, and gives its perplexity.

Run it with any Python 3.11, after `ninja -C build tenon`, with llama.cpp's programs on the PATH.
Build those with GGML_NATIVE, since a packaged llama.cpp may use no more than SSE3.
The engines take turns, each in a fresh process. It prints Markdown tables.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

sys.path.append(str(Path(__file__).parents[1]))

import decoders
import narrow_models
import onnxruntime_turn
from engines import footprint
from environment import PACKAGES, ROOT, enter_environment
from open_sizes import Report, command_line, print_heading, print_row
from open_workloads import smollm2

TENON = ROOT / "build" / "tenon"
PROMPT = 512
TOKENS = 128
# Perplexity is that of the second half of each chunk, as in llama-perplexity.
CHUNKS = 4
TEXT = " ".join(" ".join(topics[name] for name in ["types", "execmodel", "compound"]).split())


def llama_turn(model: Path, threads: int) -> Report:
    """The better of its two kernels for attention, after a warm-up. Decoding follows a prompt."""
    line = ["llama-bench", "-m", str(model), "-t", str(threads)]
    line += ["-r", "1", "-fa", "0,1", "-o", "json"]

    def speed(*test: object) -> float:
        output = subprocess.check_output([*line, *map(str, test)], stderr=subprocess.DEVNULL)
        return max(float(each["avg_ts"]) for each in json.loads(output))

    return {
        "prompt_tokens_per_s": speed("-p", PROMPT, "-n", 0),
        "tokens_per_s": speed("-p", 0, "-n", TOKENS, "-d", PROMPT),
    }


def time_all(models: dict[str, Path], ggufs: dict[str, Path], threads: int, turns: int) -> None:
    work = smollm2(PROMPT, TOKENS)
    reports: dict[tuple[str, str], list[Report]] = {}
    for _ in range(turns):
        for name, work.model in models.items():
            line = command_line(work, threads)
            for engine, command in {
                "Tenon": [str(TENON), *line, "--json"],
                "ONNX Runtime": [sys.executable, onnxruntime_turn.__file__, *line],
            }.items():
                report = json.loads(subprocess.check_output(command))
                reports.setdefault((name, engine), []).append(report)
            if name in ggufs:
                reports.setdefault((name, "llama.cpp"), []).append(llama_turn(ggufs[name], threads))

    def cells(name: str, key: str) -> list[str]:
        ours = [each[key] for each in reports[name, "Tenon"]]
        found = [f"{statistics.median(ours):.0f}"]
        for peer in [(name, "ONNX Runtime"), (name, "llama.cpp"), ("f32", "Tenon")]:
            ratios = [a / b[key] for a, b in zip(ours, reports.get(peer, []), strict=False)]
            found.append(f"{statistics.median(ratios):.2f}" if ratios else "")
        return found

    for name in models:
        print_row(name, threads, *cells(name, "tokens_per_s"), *cells(name, "prompt_tokens_per_s"))


def perplexities(model: Path, folder: Path) -> list[float]:
    """Tenon's, and ONNX Runtime's."""
    import numpy
    import transformers

    ids = transformers.AutoTokenizer.from_pretrained(decoders.SMOLLM2).encode(TEXT)
    session = onnxruntime_turn.load(model, 2)
    losses = []
    for chunk in numpy.reshape(ids[: CHUNKS * PROMPT], (CHUNKS, 1, PROMPT)):
        feed = {
            each.name: numpy.zeros((1, each.shape[1], 0, each.shape[3]), numpy.float32)
            for each in session.get_inputs()[3:]
        }
        feed |= {"input_ids": chunk, "attention_mask": numpy.ones_like(chunk)}
        feed["position_ids"] = numpy.arange(PROMPT)[None]
        numpy.savez(folder / "in.npz", **feed)
        subprocess.check_output([TENON, "run", model, folder / "in.npz", f"--out={folder}"])

        def loss(logits: Any, wanted: Any = chunk[0, PROMPT // 2 + 1 :]) -> Any:
            scores = logits[0, PROMPT // 2 : -1].astype(float)
            totals = numpy.log(numpy.exp(scores).sum(axis=1))
            return (totals - scores[range(len(wanted)), wanted]).mean()

        ours = numpy.load(folder / "output_0.npy")
        losses.append([loss(ours), loss(session.run(["logits"], feed)[0])])
    return list(numpy.exp(numpy.mean(losses, axis=0)))


def llama_perplexity(model: Path, folder: Path) -> str:
    (folder / "text").write_text(TEXT)
    line = ["llama-perplexity", "-m", model, "-f", folder / "text"]
    line += ["-c", PROMPT, "--chunks", CHUNKS]
    log = subprocess.check_output(list(map(str, line)), stderr=subprocess.STDOUT, text=True)
    return f"{float(re.findall(r'PPL = ([0-9.]+)', log)[-1]):.2f}"


def print_footprints(models: dict[str, Path], ggufs: dict[str, Path]) -> None:
    print_heading("Weights", "File, MB", "Peak, MB", "Perplexity", "ONNX Runtime's", "llama.cpp's")
    work = smollm2(PROMPT, TOKENS)
    for name, work.model in models.items():
        with tempfile.TemporaryDirectory() as folder:
            print_row(
                name,
                f"{work.model.stat().st_size / 1e6:.0f}",
                f"{footprint('tenon', TENON, *command_line(work, 1), '--json')['mb']:.0f}",
                *(f"{each:.2f}" for each in perplexities(work.model, Path(folder))),
                llama_perplexity(ggufs[name], Path(folder)) if name in ggufs else "",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    enter_environment(packages=[*PACKAGES, "gguf"])

    models = {
        "f32": decoders.smollm2(),
        "f16": narrow_models.in_halves(),
        "4 bits, level 0": narrow_models.in_four_bits(0),
        "4 bits, level 4": narrow_models.in_four_bits(4),
    }
    ggufs = {"f16": narrow_models.gguf_in_halves(), "4 bits, level 4": narrow_models.gguf_q4_0()}
    peers = ["Over ONNX Runtime", "Over llama.cpp", "Over f32"]
    print_heading("Weights", "Threads", "Tokens/s", *peers, "Prompt, tokens/s", *peers)
    for threads in arguments.threads:
        time_all(models, ggufs, threads, arguments.turns)
    print()
    print_footprints(models, ggufs)


if __name__ == "__main__":
    main()
