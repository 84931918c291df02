#!/usr/bin/env python3
"""Times a training step with Adam against PyTorch's, from the same weights and on the same batch.

It runs in the environment that peers.py makes. It checks that the first step has the same effect
on the loss, and then times the engines in turns. PyTorch takes two: with its defaults, and tuned,
which is channels-last with the fused optimiser.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

from environment import ROOT, enter_environment

TOLERANCE = 1e-3


class Workload(NamedTuple):
    batch: int
    steps_in_turn: int


WORKLOADS = {"fashion": Workload(64, 30), "resnet18": Workload(16, 3)}


class Step(NamedTuple):
    seconds: float
    cpu_seconds: float
    loss: float


class Tenon:
    """The program built from training.cpp, which waits between turns."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def ask(self, request: str) -> list[str]:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        lines = []
        while (line := self.process.stdout.readline()) != "\n":
            if not line:
                sys.exit("Tenon's program ended early.")
            lines.append(line)
        return lines

    def train(self, steps: int) -> list[Step]:
        return [Step(*map(float, line.split())) for line in self.ask(str(steps))]


def fashion_network() -> Any:
    from torch import nn

    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(1, 32, 3, padding=1),
            relu1=nn.ReLU(),
            pool1=nn.MaxPool2d(2),
            conv2=nn.Conv2d(32, 64, 3, padding=1),
            relu2=nn.ReLU(),
            pool2=nn.MaxPool2d(2),
            flatten=nn.Flatten(),
            dense1=nn.Linear(3136, 128),
            relu3=nn.ReLU(),
            dense2=nn.Linear(128, 10),
        )
    )


class PyTorch:
    def __init__(self, name: str, folder: Path, tuned: bool) -> None:
        import numpy
        import torch
        import torchvision

        def load(stem: str) -> Any:
            return torch.from_numpy(numpy.load(folder / f"{stem}.npy"))

        self.model = fashion_network() if name == "fashion" else torchvision.models.get_model(name)
        for key, parameter in self.model.named_parameters():
            parameter.data = load(key.replace("weight", "weights"))
        self.images, self.labels = load("images"), load("labels").long()
        if tuned:
            self.model.to(memory_format=torch.channels_last)
            self.images = self.images.to(memory_format=torch.channels_last)
        self.optimiser = torch.optim.Adam(self.model.parameters(), fused=tuned or None)
        self.criterion = torch.nn.CrossEntropyLoss()

    def step(self) -> Step:
        start, cpu_start = time.perf_counter(), time.process_time()
        self.optimiser.zero_grad()
        loss = self.criterion(self.model(self.images), self.labels)
        loss.backward()
        self.optimiser.step()
        return Step(time.perf_counter() - start, time.process_time() - cpu_start, loss.item())

    def train(self, steps: int) -> list[Step]:
        return [self.step() for _ in range(steps)]


def compare(name: str, threads: int, arguments: argparse.Namespace) -> bool:
    """Prints one row of the table, and returns whether the losses agree."""
    import torch

    torch.set_num_threads(threads)
    batch, steps = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as folder:
        line = [arguments.program, name, str(batch), str(threads), folder]
        with subprocess.Popen(
            line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            tenon = Tenon(process)
            # What the first step does to the loss depends on every gradient and update.
            before, after = (step.loss for step in tenon.train(2))
            peers = [PyTorch(name, Path(folder), tuned) for tuned in (False, True)]
            error = max(abs(peer.train(2)[1].loss - after) for peer in peers) / abs(after - before)

            def turn(engine: Tenon | PyTorch) -> float:
                # The last engine's threads may still be spinning.
                time.sleep(0.2)
                times = [
                    s.cpu_seconds if arguments.cpu_time else s.seconds for s in engine.train(steps)
                ]
                return 1e3 * statistics.median(times)

            rounds = [
                (turn(peers[0]), turn(peers[1]), turn(tenon)) for _ in range(arguments.rounds)
            ]
            profile = tenon.ask("profile") if arguments.profile else []

    cells = [f"{statistics.median(times):.1f}" for times in zip(*rounds, strict=True)]
    for peer in range(2):
        ratios = [times[peer] / times[-1] for times in rounds]
        cells.append(f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    print(f"| {name} | {batch} | {threads} | {' | '.join(cells)} | {error:.0e} |", flush=True)
    sys.stderr.writelines(profile)
    return error <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9, help="turns that each engine takes")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--profile", action="store_true", help="time each of Tenon's nodes too")
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "bench" / "training")
    arguments = parser.parse_args()
    if not arguments.program.exists():
        parser.error(f"{arguments.program} is missing; make it with ninja -C build bench/training")
    enter_environment()

    import torch

    print(
        f"| Model | Batch | Threads | PyTorch {torch.__version__}, ms | Tuned, ms | Tenon, ms ",
        end="",
    )
    print("| Speed ratio | To tuned | Error |\n|---|---|---|---|---|---|---|---|---|")
    agreed = [
        compare(name, threads, arguments)
        for name in arguments.models
        for threads in arguments.threads
    ]
    if not all(agreed):
        print(f"The first steps differ by more than {TOLERANCE} of their effect.", file=sys.stderr)
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
