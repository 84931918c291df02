"""Times sequences and strings beside ONNX Runtime, through each one's InferenceSession on one thread.

usage: PYTHONPATH=build/src/bindings/python python bench/python/values.py [CASE_DIR...]

The interpreter needs onnx and onnxruntime. Each CASE_DIR is in ONNX's test layout, and has inputs
that are tensors. The engines take turns. A start is a new session and its first run: in a new
process that has only imported the engine, and then in one that has had other sessions.
"""

import multiprocessing
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnxruntime
import tenon

Feed = dict[str, Any]

RAGGED = """(int64 n, float[64] x) => (float[] y) {
  empty = SequenceEmpty()
  list = Loop<body=g (int64 i, bool go, seq(float[]) before) => (bool again, seq(float[]) after) {
    again = Identity(go)  zero = Constant<value_ints=[0]>()  three = Constant<value_ints=[3]>()
    end = Mod(i, three)  part = Slice(x, zero, end)  after = SequenceInsert(before, part)
  }>(n, "", empty)
  y = ConcatFromSequence<axis=0>(list)
}"""
TEXT = """(string[n] x) => (int64[] counts, bool[] matches) {
  lower = StringNormalizer<locale="C.UTF-8", case_change_action="LOWER", stopwords=["the"]>(x)
  pieces, counts = StringSplit(lower)
  matches = RegexFullMatch<pattern="(un|re)[a-z]+">(pieces)
}"""


def workloads(folders: list[Path]) -> Iterator[tuple[str, bytes, Feed]]:
    for folder in folders:
        model = onnx.load(folder / "model.onnx")
        files = sorted(folder.glob("test_data_set_0/input_*.pb"))
        arrays = [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
        names = [each.name for each in model.graph.input]
        yield folder.name, model.SerializeToString(), dict(zip(names, arrays, strict=True))

    def parsed(text: str) -> bytes:
        header = '<ir_version: 10, opset_import: ["": 21]> g '
        return bytes(onnx.parser.parse_model(header + text).SerializeToString())

    feed = {"n": numpy.array(2000), "x": numpy.ones(64, "float32")}
    yield "2,000 appends of varying lengths", parsed(RAGGED), feed
    draw = random.Random(0)
    words = ["The", "unread", "Letters", "were", "returned", "unopened", "to", "Zoë"]
    sentences = numpy.array([" ".join(draw.choices(words, k=12)) for _ in range(1000)], object)
    yield "1,000 sentences lowered, split and matched", parsed(TEXT), {"x": sentences}


def session(engine: Any, model: bytes) -> Any:
    options = engine.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return engine.InferenceSession(model, options)


def microseconds(works: list[Callable[[], Any]]) -> list[float]:
    """The median of each, over half a second of turns."""
    times: list[list[float]] = [[] for _ in works]
    end = time.perf_counter() + 0.5
    while time.perf_counter() < end or len(times[0]) < 5:
        for work, own in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            own.append(1e6 * (time.perf_counter() - start))
    return [statistics.median(own) for own in times]


def cold_start(engine_name: str, model: bytes, feed: Feed) -> float:
    start = time.perf_counter()
    session(sys.modules[engine_name], model).run(None, feed)
    return 1e6 * (time.perf_counter() - start)


def cold_starts(model: bytes, feed: Feed) -> list[float]:
    """The median for each engine. Call it before this process has had a session."""
    turns = [(name, model, feed) for name in ["tenon", "onnxruntime"] * 7]
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        times = pool.starmap(cold_start, turns, chunksize=1)
    return [statistics.median(times[0::2]), statistics.median(times[1::2])]


def report(name: str, model: bytes, feed: Feed, cold: list[float]) -> None:
    def first_run(engine: Any) -> Callable[[], Any]:
        return lambda: session(engine, model).run(None, feed)

    def next_run(engine: Any) -> Callable[[], Any]:
        own = session(engine, model)
        return lambda: own.run(None, feed)

    for ours, theirs in zip(first_run(tenon)(), first_run(onnxruntime)(), strict=True):
        numpy.testing.assert_allclose(ours, theirs, atol=1e-5)
    warm, again = (microseconds([make(tenon), make(onnxruntime)]) for make in (next_run, first_run))
    cells = [f"{ours:,.0f} µs, {theirs / ours:.2f} times" for ours, theirs in (warm, cold, again)]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print("| Work | A warm run | The first start | A later start |\n|---|---|---|---|")
    chosen = list(workloads([Path(each) for each in sys.argv[1:]]))
    for workload, cold in [(each, cold_starts(*each[1:])) for each in chosen]:
        report(*workload, cold)
