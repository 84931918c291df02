"""One turn of ONNX Runtime for bench/open_sizes.py.

It takes the arguments of `tenon bench --each` and `tenon generate`, and prints the same JSON.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from footprint import own_kilobytes

Feed = dict[str, Any]


def now_ms() -> float:
    return 1e3 * time.perf_counter()


def read_feed(file: Path) -> Feed:
    import numpy

    with numpy.load(file) as arrays:
        return dict(arrays)


def load(model: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Recording a memory pattern for each new shape slows decoding, and no shape comes twice.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def bench(arguments: argparse.Namespace) -> dict[str, Any]:
    feeds = [read_feed(file) for file in arguments.each]
    before = own_kilobytes("VmRSS")
    start = now_ms()
    session = load(arguments.model, arguments.threads)
    loaded = now_ms()
    for feed in feeds:
        session.run(None, feed)
    return {
        "total_ms": now_ms() - loaded,
        "load_ms": loaded - start,
        "peak_bytes": 1024 * (own_kilobytes("VmHWM") - before),
    }


class Decoder:
    """Greedy decoding with I/O binding: each step's cache goes to the next with no copy."""

    def __init__(self, session: Any) -> None:
        import numpy

        self.session = session
        self.binding = session.io_binding()
        self.length = 0
        shapes = {each.name: each.shape for each in session.get_inputs()}
        self.takes_mask = "attention_mask" in shapes
        self.takes_positions = "position_ids" in shapes
        # The logits come first, and then the cache.
        self.outputs = [each.name for each in session.get_outputs()]
        self.pasts = [name.replace("present", "past_key_values") for name in self.outputs[1:]]
        for name in self.pasts:
            _, heads, _, width = shapes[name]
            self.binding.bind_cpu_input(name, numpy.zeros((1, heads, 0, width), numpy.float32))

    def step(self, ids: list[int]) -> int:
        import numpy

        start, self.length = self.length, self.length + len(ids)
        feed = {"input_ids": numpy.array([ids], numpy.int64)}
        if self.takes_mask:
            feed["attention_mask"] = numpy.ones((1, self.length), numpy.int64)
        if self.takes_positions:
            feed["position_ids"] = numpy.arange(start, self.length)[None]
        for name, array in feed.items():
            self.binding.bind_cpu_input(name, array)
        for name in self.outputs:
            self.binding.bind_output(name)
        self.session.run_with_iobinding(self.binding)
        logits, *cache = self.binding.get_outputs()
        for name, value in zip(self.pasts, cache, strict=True):
            self.binding.bind_ortvalue_input(name, value)
        return int(logits.numpy()[0, -1].argmax())


def generate(arguments: argparse.Namespace) -> dict[str, Any]:
    prompt = [int(each) for each in arguments.ids.split(",")]
    feed = read_feed(arguments.inputs) if arguments.inputs else {}
    before = own_kilobytes("VmRSS")
    start = now_ms()
    decoder = Decoder(load(arguments.model, arguments.threads))
    encoder = load(arguments.encoder, arguments.threads) if arguments.encoder else None
    loaded = now_ms()
    if encoder:
        names = [each.name for each in encoder.get_outputs()]
        feed = dict(zip(names, encoder.run(names, feed), strict=True))
    for name, array in feed.items():
        decoder.binding.bind_cpu_input(name, array)
    encoded = now_ms()
    ids = [decoder.step(prompt)]
    prompted = now_ms()
    while len(ids) < arguments.tokens and ids[-1] != arguments.stop:
        ids.append(decoder.step(ids[-1:]))
    end = now_ms()
    return {
        "ids": ids,
        "load_ms": loaded - start,
        "encoder_ms": encoded - loaded,
        "prompt_tokens_per_s": 1e3 * len(prompt) / (prompted - encoded),
        "tokens_per_s": 1e3 * (len(ids) - 1) / (end - prompted),
        "total_ms": end - loaded,
        "peak_bytes": 1024 * (own_kilobytes("VmHWM") - before),
    }


def main() -> None:
    # Importing the library is no part of loading a model.
    import onnxruntime  # noqa: F401

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["bench", "generate"])
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path, nargs="?")
    parser.add_argument("--each", type=Path, nargs="+")
    parser.add_argument("--encoder", type=Path)
    parser.add_argument("--ids")
    parser.add_argument("--tokens", type=int)
    parser.add_argument("--stop", type=int)
    parser.add_argument("--threads", type=int, required=True)
    arguments = parser.parse_args()
    print(json.dumps((bench if arguments.command == "bench" else generate)(arguments)))


if __name__ == "__main__":
    main()
