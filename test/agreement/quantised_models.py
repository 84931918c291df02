"""Runs what `tenon quantise` writes in ONNX Runtime, and compares it with that engine's quantiser.

Each file must pass onnx.checker, and give the same outputs in both engines. On SmolLM2, no layer
may have a larger error than ONNX Runtime's quantiser gives it.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from environment import ROOT, enter_environment

TENON = ROOT / "build/tenon"
TEXT = Path("/usr/share/common-licenses/GPL-3")
PRECISIONS = ["--bits 4", "--bits 4 --zero-points", "--bits 8", "--bits 16"]
Feed = dict[str, Any]


def quantise(source: Path, out: Path, flags: str) -> Any:
    command = [str(TENON), "quantise", str(source), str(out), "--json", *flags.split()]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def in_onnxruntime(file: Path, feed: Feed) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(file).run(None, feed)[0]


def agreed_output(file: Path, feed: Feed, tolerance: float = 1e-4) -> Any:
    """The first output. The tolerance is relative to its largest element."""
    import numpy
    import onnx

    onnx.checker.check_model(file, full_check=True)
    numpy.savez(file.with_suffix(".npz"), **feed)
    command: list[str | Path] = [TENON, "run", file, file.with_suffix(".npz"), "--out", file.parent]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    ours, theirs = numpy.load(file.parent / "output_0.npy"), in_onnxruntime(file, feed)
    difference = abs(ours - theirs).max() / abs(theirs).max()
    assert difference < tolerance, f"{file}: the engines differ by {difference}"
    return theirs


def small_model(width: int, dtype: str) -> Any:
    """A table, a Gemm, a product with its weights on the left, and a head tied to the table."""
    import numpy
    from onnx import TensorProto, helper, numpy_helper

    shapes = {"table": (300, width), "w": (90, width), "bias": (90,), "v": (width, 90)}
    draw = numpy.random.default_rng(width)
    weights = [
        numpy_helper.from_array(draw.normal(0, 0.1, shape).astype(dtype), name)
        for name, shape in shapes.items()
    ]
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["a"]),
        helper.make_node("Gemm", ["a", "w", "bias"], ["b"], transB=1, alpha=0.5),
        helper.make_node("Gemm", ["v", "b"], ["c"], transB=1),
        helper.make_node("Gemm", ["c", "table"], ["y"], transA=1, transB=1),
    ]
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["n"])
    y = helper.make_tensor_value_info("y", weights[0].data_type, ["n", 300])
    graph = helper.make_graph(nodes, "small", [ids], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def check_small_models(folder: Path) -> None:
    import numpy
    import onnx

    blocks = [
        f"--bits {bits} --block-size {size} {zero_points}"
        for bits in (4, 8)
        for size in (16, 32, 256)
        for zero_points in ("", "--zero-points")
    ]
    feed = {"ids": numpy.array([0, 299, 7, -2, 7])}
    count = 0
    for width in (75, 256):
        for dtype, choices, tolerance in [
            ("float32", [*blocks, "--bits 16"], 1e-4),
            ("float16", blocks, 5e-3),
        ]:
            onnx.save(small_model(width, dtype), folder / "small.onnx")
            for flags in choices:
                sizes = " --min-matrix 1024 --min-table 1024"
                quantise(folder / "small.onnx", folder / "q.onnx", flags + sizes)
                agreed_output(folder / "q.onnx", feed, tolerance)
                count += 1
    print(f"{count} small models agree")


def check_minilm(folder: Path) -> None:
    import numpy
    import pretrained

    source = pretrained.export("minilm", "dynamo")
    feed = pretrained.MODELS["minilm"].feed({"batch": 2, "length": 40}, 0)
    exact = in_onnxruntime(source, feed)
    for flags in PRECISIONS:
        size = quantise(source, folder / "q.onnx", flags)["file_bytes_after"]
        change = numpy.linalg.norm(agreed_output(folder / "q.onnx", feed) - exact)
        print(
            f"MiniLM {flags}: {size / 1e6:.1f} MB, off by {change / numpy.linalg.norm(exact):.2%}"
        )


def quantised_by_onnxruntime(source: Path, out: Path, zero_points: bool) -> dict[str, float]:
    """Writes its 4-bit model, and returns the relative error of each product's weights."""
    import numpy
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    def arrays_of(graph: Any) -> dict[str, Any]:
        return {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}

    def unpacked(pairs: Any) -> Any:
        return numpy.stack([pairs & 15, pairs >> 4], -1).reshape(len(pairs), -1).astype("float32")

    logging.disable(logging.INFO)
    model = onnx.load(source)
    before = arrays_of(model.graph)
    readers = {node.output[0]: (node.name, node.input[-1:]) for node in model.graph.node}
    quantiser = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=not zero_points)
    quantiser.process()
    onnx.save(quantiser.model.model, out)
    after = arrays_of(quantiser.model.model.graph)
    errors = {}
    for node in quantiser.model.model.graph.node:
        if node.op_type != "MatMulNBits":
            continue
        name, (weights,) = readers[node.output[0]]
        exact = before[weights].T
        codes, scales, *zeros = (after[each].reshape(len(exact), -1) for each in node.input[1:])
        zero = unpacked(zeros[0])[:, : scales.shape[1]].repeat(32, 1) if zeros else 8
        change = (unpacked(codes) - zero) * scales.repeat(32, 1) - exact
        errors[name] = float(numpy.sqrt((change**2).sum() / (exact**2).sum()))
    return errors


def log_probabilities(logits: Any) -> Any:
    import numpy

    shifted = logits[0] - logits[0].max(-1, keepdims=True)
    return shifted - numpy.log(numpy.exp(shifted).sum(-1, keepdims=True))


def check_smollm2(folder: Path) -> None:
    import decoders
    import numpy
    import transformers

    source = decoders.smollm2()
    tokeniser = transformers.AutoTokenizer.from_pretrained(decoders.SMOLLM2)
    ids = numpy.array([tokeniser(" ".join(TEXT.read_text().split())[-9000:]).input_ids[:512]])
    feed = {
        "input_ids": ids,
        "attention_mask": ids * 0 + 1,
        "position_ids": numpy.arange(512)[None],
    }
    for slot in decoders.slots(30):
        feed[f"past_key_values.{slot}"] = numpy.zeros((1, 3, 0, 64), "float32")
    exact = log_probabilities(in_onnxruntime(source, feed))

    def show(label: str, file: Path, errors: list[float], logits: Any) -> None:
        divergence = (numpy.exp(exact) * (exact - log_probabilities(logits))).sum(-1).mean()
        print(
            f"SmolLM2 {label}: {file.stat().st_size / 1e6:.1f} MB, "
            f"mean error {numpy.mean(errors):.3%}, KL divergence {divergence:.4f}",
            flush=True,
        )

    ours, theirs = folder / "q.onnx", folder / "theirs.onnx"
    for flags in PRECISIONS:
        errors = {each["name"]: each["error"] for each in quantise(source, ours, flags)["layers"]}
        show(flags, ours, list(errors.values()), agreed_output(ours, feed))
        if flags.startswith("--bits 4"):
            peer = quantised_by_onnxruntime(source, theirs, "--zero-points" in flags)
            show("by ONNX Runtime", theirs, list(peer.values()), in_onnxruntime(theirs, feed))
            assert peer and all(errors[name] <= error for name, error in peer.items())


def main() -> int:
    checks = {"small": check_small_models, "minilm": check_minilm, "smollm2": check_smollm2}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=checks)
    only = parser.parse_args().only
    enter_environment()
    with tempfile.TemporaryDirectory() as name:
        for check in [checks[only]] if only else checks.values():
            check(Path(name))
    return 0


if __name__ == "__main__":
    sys.exit(main())
