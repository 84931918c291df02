#!/usr/bin/env python3
"""Times Tenon on a GPU beside eager PyTorch and torch.compile, each under a CUDA graph.

It needs a PyTorch that can use the GPU, torchvision, transformers and onnx. Each workload is
prepared in a process of its own. Once all are ready they take turns with the GPU, and within each
the contenders take turns, on tensors that are on the GPU already. It prints a Markdown table, and
fails if one of Tenon's errors against float64 is more than twice PyTorch's.
"""

import argparse
import copy
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1]))

import torch
from bridge import Bridge
from decoders import export_decoder
from environment import ROOT
from gpu_workloads import WORKLOADS, StaticDecoder, Workload, smollm2_like

Run = Callable[[], Any]
DECODER = "SmolLM2-135M, a token"
COLUMNS = ["Work", "Type", "Eager, ms", "torch.compile, ms", "Tenon, ms", "Over the faster"]
COLUMNS += ["Of a copy's speed", "To the first result, s", "PyTorch's error", "Tenon's"]


@dataclass
class Contest:
    eager: Run
    compiled: Run
    tenon: Run
    # PyTorch's and Tenon's, of the largest value.
    errors: tuple[float, float]
    # What the runs work on, which must outlive them.
    operands: object
    # A run does this many units of the work.
    units: int = 1
    copy: Run | None = None
    file: Path | None = None


def error_of(found: list[Any], exact: list[Any]) -> float:
    errors = [(a.to(b) - b).abs().max() / b.abs().max() for a, b in zip(found, exact, strict=True)]
    return float(torch.stack(errors).max())


class Referee:
    """Prepares the contests of one workload, and times them."""

    def __init__(self, arguments: argparse.Namespace, gpu_lock: Any, folder: Path) -> None:
        self.arguments, self.gpu_lock, self.folder = arguments, gpu_lock, folder
        self.bridge = Bridge(arguments.bridge, apart=arguments.rehearse)
        self.device = "cpu" if arguments.rehearse else "cuda"

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def compiled(self, function: Any) -> Any:
        return function if self.arguments.rehearse else torch.compile(function, dynamic=False)

    def captured(self, run: Run) -> Run:
        if self.arguments.rehearse:
            return run
        # A capture needs a warm-up on a stream other than the default one.
        self.wait()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                run()
        self.wait()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run()
        return graph.replay  # type: ignore[no-any-return]

    def prepare(self, make: Callable[[bool], Workload], precision: str) -> Contest:
        torch.manual_seed(0)
        torch.backends.cudnn.allow_tf32 = precision == "TF32"
        torch.backends.cuda.matmul.allow_tf32 = precision == "TF32"
        work, twin = (make(self.arguments.rehearse) for _ in range(2))
        dtype = torch.float16 if precision == "f16" else torch.float32
        module = work.module.to(self.device, dtype)

        def cast(tensors: list[Any], to: Any) -> list[Any]:
            return [x.to(self.device, to if x.is_floating_point() else x.dtype) for x in tensors]

        def results(function: Any, inputs: list[Any]) -> list[Any]:
            if not work.body:
                return [function(*inputs)]
            with torch.enable_grad():
                leaves = [each.detach().requires_grad_() for each in inputs]
                y = function(*leaves)
                return [y.detach(), *torch.autograd.grad(y.sum(), leaves)]

        inputs, theirs = cast(work.inputs, dtype), cast(work.inputs, dtype)
        file = None if work.body else self.folder / f"{precision}.onnx"
        if file:
            torch.onnx.export(module, tuple(inputs), file, opset_version=17, dynamo=False)
        if any(each.dim() == 4 for each in module.parameters()):
            module.to(memory_format=torch.channels_last)
            theirs = [inputs[0].contiguous(memory_format=torch.channels_last)]
        # References take much memory, and cuDNN times its kernels.
        with self.gpu_lock:
            torch.backends.cudnn.benchmark = False
            twin.module.load_state_dict(module.state_dict())
            exact = results(twin.module.to(self.device, torch.float64), cast(inputs, torch.float64))
            torch.backends.cudnn.benchmark = True
            outputs = [torch.full(x.shape, torch.nan, dtype=dtype, device=x.device) for x in exact]
            context = (
                self.bridge.open(file, precision == "TF32")
                if file
                else self.bridge.open_body(work.body, inputs)
            )
            tenon = self.bridge.runner(context, inputs, outputs)
            errors = error_of(results(module, theirs), exact), error_of(tenon(), exact)
            del exact
            torch.cuda.empty_cache()
        compiled = self.compiled(module)
        return Contest(
            self.captured(lambda: results(module, theirs)),
            self.captured(lambda: results(compiled, theirs)),
            tenon,
            errors,
            (module, compiled, inputs, theirs),
            copy=(lambda: outputs[0].copy_(inputs[0])) if work.is_like_a_copy else None,
            file=file,
        )

    def prepare_decoder(self) -> Contest:
        torch.manual_seed(0)
        length, steps = (4, 3) if self.arguments.rehearse else (128, 128)
        model = smollm2_like(self.arguments.rehearse).half()
        export_decoder(model, self.folder / "decoder.onnx")
        ids = torch.randint(model.config.vocab_size, (length,)).tolist()
        exact = copy.deepcopy(model).double()(torch.tensor([ids])).logits[0, -1]
        generator = self.bridge.open_decoder(self.folder / "decoder.onnx", length + steps)
        ours = self.bridge.prompt(generator, ids, len(exact))

        decoder = StaticDecoder(model.to(self.device), length + steps)
        for token in ids:
            decoder.token.fill_(token)
            theirs = decoder.step()

        def decoding(step: Run) -> Run:
            def run() -> None:
                decoder.position.fill_(length)
                for _ in range(steps):
                    step()

            return run

        return Contest(
            decoding(self.captured(decoder.step)),
            decoding(self.captured(self.compiled(decoder.step))),
            lambda: self.bridge.decode(generator, ids[-1], steps),
            (error_of([theirs], [exact]), error_of([ours], [exact])),
            decoder,
            units=steps,
        )

    def milliseconds(self, run: Run, units: int) -> float:
        count = max(self.arguments.runs // units, 1)
        self.wait()
        start = time.perf_counter()
        for _ in range(count):
            run()
        self.wait()
        return float(1e3 * (time.perf_counter() - start) / (count * units))

    def cold_start(self, file: Path, precision: str) -> str:
        """In a fresh process with an empty cache of kernels."""
        line = [self.arguments.tenon, "bench", file, "--device=cuda", "--runs=1", "--json"]
        line += ["--tf32"] if precision == "TF32" else []
        cold = {"TENON_KERNEL_CACHE": "", "CUDA_CACHE_DISABLE": "1"}
        report = json.loads(subprocess.check_output(line, env=os.environ | cold))
        return f"{(report['load_ms'] + report['first_run_ms']) / 1e3:.2f}"

    def print_kernels(self, run: Run) -> None:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            run()
            self.wait()
        print(profile.key_averages().table(sort_by="device_time_total"), file=sys.stderr)

    def judge(self, name: str, precision: str, contest: Contest) -> bool:
        runs = [contest.eager, contest.compiled, contest.tenon]
        runs += [contest.copy] if contest.copy else []
        # The first round warms up.
        rounds = [
            [self.milliseconds(run, contest.units) for run in runs]
            for _ in range(self.arguments.rounds + 1)
        ][1:]
        for run in runs if self.arguments.profile else []:
            self.print_kernels(run)
        medians = [statistics.median(times) for times in zip(*rounds, strict=True)]

        def speed_over(peer: int) -> str:
            return f"{statistics.median(each[peer] / each[2] for each in rounds):.2f}"

        is_model = contest.file and name.endswith("batch 1")
        cells = [name, precision, *(f"{each:.3f}" for each in medians[:3])]
        cells += [
            speed_over(medians.index(min(medians[:2]))),
            speed_over(3) if contest.copy else "",
        ]
        cells += [self.cold_start(contest.file, precision) if contest.file and is_model else ""]
        print(
            "|", " | ".join([*cells, *(f"{each:.1e}" for each in contest.errors)]), "|", flush=True
        )
        if self.arguments.rehearse and precision == "TF32":
            return True  # PyTorch has no TF32 on the CPU, so its error is no yardstick.
        return contest.errors[1] <= 2 * contest.errors[0]


def hold_contests(name: str, arguments: argparse.Namespace, ready: Any, gpu_lock: Any) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    contests = {}
    precisions = WORKLOADS[name][1] if name != DECODER else ["f16"]
    with tempfile.TemporaryDirectory() as folder:
        referee = Referee(arguments, gpu_lock, Path(folder))
        for precision in precisions:
            try:
                contests[precision] = (
                    referee.prepare(WORKLOADS[name][0], precision)
                    if name != DECODER
                    else referee.prepare_decoder()
                )
            except Exception:  # noqa: BLE001 - the other contests are still worth having.
                print(f"{name}, {precision}: {traceback.format_exc()}", file=sys.stderr)
        ready.set()
        arguments.all_ready.wait()
        with gpu_lock:
            verdicts = [referee.judge(name, *each) for each in contests.items()]
    sys.exit(sum(verdicts) < len(precisions))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only workloads whose names have one of these")
    parser.add_argument("--bridge", type=Path, default=ROOT / "build/bench/libcuda_bridge.so")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build/tenon")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each contender takes")
    parser.add_argument("--runs", type=int, default=10, help="runs in each turn")
    parser.add_argument("--patience", type=float, default=300, help="seconds to prepare in")
    parser.add_argument("--profile", action="store_true", help="list each contender's kernels")
    parser.add_argument(
        "--rehearse", action="store_true", help="check this script at small sizes, on the double"
    )
    arguments = parser.parse_args()
    os.environ |= {"TORCHINDUCTOR_FREEZING": "1", "TORCHINDUCTOR_COMPILE_THREADS": "2"}
    names = [*WORKLOADS, DECODER]
    names = [each for each in names if any(word in each for word in arguments.words or [""])]

    spawn = multiprocessing.get_context("spawn")
    arguments.all_ready, gpu_lock = spawn.Event(), spawn.Lock()
    signals = [spawn.Event() for _ in names]
    workers = [
        spawn.Process(target=hold_contests, args=(name, arguments, ready, gpu_lock), name=name)
        for name, ready in zip(names, signals, strict=True)
    ]
    deadline = time.monotonic() + arguments.patience
    for worker in workers:
        worker.start()
    for worker, ready in zip(workers, signals, strict=True):
        while worker.is_alive() and not ready.wait(1) and time.monotonic() < deadline:
            pass
    # One that holds the lock must not be stopped.
    gpu_lock.acquire(timeout=30)
    for worker, ready in zip(workers, signals, strict=True):
        if not ready.is_set():
            print(f"{worker.name} is not ready, and is left out", file=sys.stderr)
            worker.kill()
    gpu_lock.release()

    print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}\n")
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|", flush=True)
    arguments.all_ready.set()
    for worker in workers:
        worker.join()
    return any(worker.exitcode != 0 for worker in workers)


if __name__ == "__main__":
    sys.exit(main())
