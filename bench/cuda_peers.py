#!/usr/bin/env python3
"""Times Tenon on a GPU: fused chains against a plain copy, and networks against eager PyTorch.

It needs a PyTorch that can use the GPU, torchvision, onnx and onnxscript. The contenders take turns
in this process, on tensors that are on the GPU already.
"""

import argparse
import copy
import ctypes
import functools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from environment import CACHE, ROOT
from workloads import seeded_model

Run = Callable[[], Any]

CHAIN_SHAPE = (1 << 17, 1024)
# Each with its inputs' shapes.
CHAINS: dict[str, tuple[Callable[..., Any], list[tuple[int, ...]]]] = {
    "relu(x * 2 + 1)": (lambda x: torch.relu(x * 2 + 1), [CHAIN_SHAPE]),
    "relu(x + bias + z)": (
        lambda x, bias, z: torch.relu(x + bias + z),
        [CHAIN_SHAPE, CHAIN_SHAPE[1:], CHAIN_SHAPE],
    ),
    "sigmoid(x * y + z) * x": (lambda x, y, z: torch.sigmoid(x * y + z) * x, [CHAIN_SHAPE] * 3),
    "GELU by tanh, 9 operators": (
        lambda x: 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x * x * x))),
        [CHAIN_SHAPE],
    ),
}
NETWORKS = [("resnet50", 1), ("resnet50", 64), ("mobilenet_v2", 1), ("mobilenet_v2", 64)]
# Of the largest output, from PyTorch's in float64. With TF32, PyTorch's own error is the yardstick.
TOLERANCE = 1e-4


class Chain(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


@functools.cache
def network(name: str) -> Any:
    return seeded_model(name)


def exported(name: str, module: Callable[[], Any], shapes: list[tuple[int, ...]]) -> Path:
    file = CACHE / "models" / f"cuda_{''.join(c for c in name if c.isalnum())}.onnx"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        examples = tuple(torch.empty(shape) for shape in shapes)
        torch.onnx.export(module().eval(), examples, file, external_data=False, verbose=False)
    return file


def chain_file(name: str) -> Path:
    function, shapes = CHAINS[name]
    return exported(name, lambda: Chain(function), shapes)


def network_file(name: str, batch: int) -> Path:
    return exported(f"{name} by {batch}", lambda: network(name), [(batch, 3, 224, 224)])


class Tenon:
    """A model with its inputs and its one output."""

    def __init__(
        self,
        bridge: Path,
        file: Path,
        inputs: list[Any],
        like: Any,
        tf32: bool = False,
        cudnn: bool = True,
        graphs: bool = True,
    ) -> None:
        self.library = ctypes.CDLL(str(bridge))
        self.library.tenon_open.restype = ctypes.c_void_p
        self.library.tenon_enqueue.restype = ctypes.c_bool
        self.context = ctypes.c_void_p(self.library.tenon_open(bytes(file), tf32, cudnn, graphs))
        if not self.context:
            raise RuntimeError(f"Tenon cannot run {file}")
        self.output = torch.full(like.shape, torch.nan, device="cuda")
        self.arguments = (
            (ctypes.c_void_p * len(inputs))(*(each.data_ptr() for each in inputs)),
            ctypes.c_void_p(self.output.data_ptr()),
            ctypes.c_void_p(torch.cuda.current_stream().cuda_stream),
        )

    def __del__(self) -> None:
        self.library.tenon_close(self.context)

    def __call__(self) -> Any:
        if not self.library.tenon_enqueue(self.context, *self.arguments):
            raise RuntimeError("Tenon's run failed")
        return self.output


def error_of(found: Any, expected: Any) -> float:
    return float((found - expected).abs().max() / expected.abs().max())


def take_turns(contenders: list[Run], arguments: argparse.Namespace) -> list[list[float]]:
    """For each contender, the milliseconds that a run took in each round."""

    def turn(run: Run) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(arguments.runs):
            run()
        torch.cuda.synchronize()
        return float(1e3 * (time.perf_counter() - start) / arguments.runs)

    # The first round warms up.
    rounds = [[turn(run) for run in contenders] for _ in range(arguments.rounds + 1)][1:]
    for run in contenders if arguments.profile else []:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            run()
            torch.cuda.synchronize()
        for event in profile.events():
            if event.device_time > 0:
                print(f"{event.device_time:9.1f} us  {event.name[:110]}", file=sys.stderr)
        print(file=sys.stderr)
    return [list(times) for times in zip(*rounds, strict=True)]


def ratio(theirs: list[float], ours: list[float], scale: float = 1) -> str:
    ratios = [scale * a / b for a, b in zip(theirs, ours, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def compare_chain(name: str, arguments: argparse.Namespace) -> bool:
    function, shapes = CHAINS[name]
    inputs = [torch.randn(shape, device="cuda") for shape in shapes]
    expected = function(*(each.double() for each in inputs))
    tenon = Tenon(arguments.bridge, chain_file(name), inputs, expected)
    target = torch.empty_like(inputs[0])
    copies, ours = take_turns([lambda: target.copy_(inputs[0]), tenon], arguments)
    copied, moved = 2 * target.nbytes, sum(each.nbytes for each in [*inputs, target])
    error = error_of(tenon(), expected)
    print(
        f"| `{name}` | {copied / statistics.median(copies) / 1e6:.0f} "
        f"| {moved / statistics.median(ours) / 1e6:.0f} "
        f"| {ratio(copies, ours, moved / copied)} | {error:.0e} |",
        flush=True,
    )
    return error <= TOLERANCE


def compare_network(name: str, batch: int, tf32: bool, arguments: argparse.Namespace) -> bool:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
    images = torch.randn(batch, 3, 224, 224, device="cuda")
    last = images.contiguous(memory_format=torch.channels_last)
    plain = copy.deepcopy(network(name)).cuda()
    channels_last = copy.deepcopy(plain).to(memory_format=torch.channels_last)
    torch.backends.cudnn.benchmark = False
    expected = copy.deepcopy(plain).double()(images.double())
    torch.backends.cudnn.benchmark = True

    file = network_file(name, batch)
    tenon = functools.partial(Tenon, arguments.bridge, file, [images], expected, tf32)
    contenders: list[Run] = [lambda: plain(images), lambda: channels_last(last)]
    contenders += [tenon(), tenon(graphs=False), tenon(cudnn=False)]
    times = take_turns(contenders, arguments)
    best_peer = min(times[:2], key=statistics.median)
    errors = [error_of(run(), expected) for run in contenders]
    print(
        f"| {name} | {batch} | {'TF32' if tf32 else 'f32'} "
        f"| {' | '.join(f'{statistics.median(each):.2f}' for each in times)} "
        f"| {ratio(best_peer, times[2])} | {max(errors[:2]):.0e} | {max(errors[2:]):.0e} |",
        flush=True,
    )
    allowed = max(TOLERANCE, 4 * max(errors[:2])) if tf32 else TOLERANCE
    return all(error <= allowed for error in errors[2:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bridge", type=Path, default=ROOT / "build/bench/libcuda_bridge.so")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each contender takes")
    parser.add_argument("--runs", type=int, default=10, help="runs in each turn")
    parser.add_argument("--export", action="store_true", help="only write the ONNX files")
    parser.add_argument("--profile", action="store_true", help="list each contender's kernels")
    arguments = parser.parse_args()
    for name in CHAINS:
        chain_file(name)
    for name, batch in NETWORKS:
        network_file(name, batch)
    if arguments.export:
        return 0

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", end="")
    print(f", cuDNN {torch.backends.cudnn.version()}\n")
    with torch.no_grad():
        print("| Chain | Copy, GB/s | Tenon, GB/s | Ratio | Error |\n" + "|---" * 5 + "|")
        agreed = [compare_chain(name, arguments) for name in CHAINS]
        print("\n| Model | Batch | Precision | PyTorch, ms | In channels-last | Tenon, ms ", end="")
        print("| Without graphs | Without cuDNN | Speed ratio | PyTorch's error | Tenon's |")
        print("|---" * 11 + "|")
        agreed += [
            compare_network(name, batch, tf32, arguments)
            for name, batch in NETWORKS
            for tf32 in (False, True)
        ]
    if not all(agreed):
        print("Some of Tenon's outputs are too far from PyTorch's in float64.", file=sys.stderr)
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
