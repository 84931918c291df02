#!/usr/bin/env python3
"""Compares `tenon run` with ONNX Runtime on pretrained models from Hugging Face.

Run it with any Python 3.11. It installs the current peers from PyPI into a virtual environment,
downloads the models, exports each with both of PyTorch's exporters, and runs it at three sizes.
The error is the largest difference in an output, divided by that output's largest element.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from environment import CACHE, ROOT, enter_environment

TOLERANCE = 1e-4
Feed = dict[str, Any]
Sizes = dict[str, int]


@dataclass
class Input:
    name: str
    # A name stands for a size that varies.
    shape: tuple[int | str, ...]
    # Integers below this, or else normally distributed floats.
    limit: int | None = None


@dataclass
class Model:
    repository: str
    inputs: list[Input]
    # The second is the one that is traced, so none of its sizes may be 0 or 1.
    sizes: list[Sizes]
    # Gives the PyTorch module. Without it, the repository has an ONNX file.
    load: Callable[[str], Any] | None = None

    def feed(self, sizes: Sizes) -> Feed:
        import numpy

        random = numpy.random.default_rng(0)
        feed: Feed = {}
        for each in self.inputs:
            shape = [sizes[dim] if isinstance(dim, str) else dim for dim in each.shape]
            if each.limit is None:
                feed[each.name] = random.standard_normal(shape, dtype=numpy.float32)
            else:
                feed[each.name] = random.integers(each.limit, size=shape)
        if "attention_mask" in feed:
            feed["attention_mask"][:, 0] = 1
        return feed


def as_module(model: Any, forward: Callable[..., Any]) -> Any:
    """A module that takes and gives plain tensors, as the exporters need."""
    import torch

    module = type("Exported", (torch.nn.Module,), {"forward": lambda _, *xs: forward(*xs)})()
    module.model = model
    return module.eval()


def image_classifier(repository: str) -> Any:
    import timm

    model = timm.create_model(f"hf_hub:{repository}", pretrained=True)
    return as_module(model, model)


def vision_transformer(repository: str) -> Any:
    import transformers

    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    return as_module(model, lambda pixels: model(pixels).logits)


def cached_decoder(repository: str) -> Any:
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(repository)

    def forward(tokens: Any, mask: Any, *past: Any) -> tuple[Any, ...]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = model(tokens, attention_mask=mask, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    return as_module(model, forward)


def speech_encoder(repository: str) -> Any:
    import transformers

    model = transformers.AutoModel.from_pretrained(repository).encoder
    return as_module(model, lambda features: model(features).last_hidden_state)


BATCHES = [{"batch": 1}, {"batch": 2}, {"batch": 3}]
MODELS = {
    "minilm": Model(
        "Xenova/all-MiniLM-L6-v2",
        [
            Input("input_ids", ("batch", "length"), 30522),
            Input("attention_mask", ("batch", "length"), 2),
            Input("token_type_ids", ("batch", "length"), 2),
        ],
        [{"batch": 1, "length": 7}, {"batch": 2, "length": 128}, {"batch": 5, "length": 33}],
    ),
    "resnet18": Model(
        "timm/resnet18.a1_in1k",
        [Input("image", ("batch", 3, "height", "width"))],
        [
            {"batch": 1, "height": 224, "width": 224},
            {"batch": 2, "height": 160, "width": 288},
            {"batch": 3, "height": 97, "width": 75},
        ],
        image_classifier,
    ),
    "vit": Model(
        "google/vit-base-patch16-224",
        [Input("pixels", ("batch", 3, 224, 224))],
        BATCHES,
        vision_transformer,
    ),
    "distilgpt2": Model(
        "distilbert/distilgpt2",
        [
            Input("input_ids", ("batch", "length"), 50257),
            Input("attention_mask", ("batch", "total"), 2),
            *(Input(f"past_{i}", ("batch", 12, "past", 64)) for i in range(12)),
        ],
        [
            {"batch": 1, "length": 9, "past": 0, "total": 9},
            {"batch": 2, "length": 3, "past": 5, "total": 8},
            {"batch": 1, "length": 1, "past": 40, "total": 41},
        ],
        cached_decoder,
    ),
    "whisper": Model(
        "openai/whisper-tiny", [Input("features", ("batch", 80, 3000))], BATCHES, speech_encoder
    ),
}


def export(name: str, exporter: str) -> Path:
    model = MODELS[name]
    if model.load is None:
        import huggingface_hub

        return Path(huggingface_hub.hf_hub_download(model.repository, "onnx/model.onnx"))
    file = CACHE / "models" / f"pretrained-{name}-{exporter}.onnx"
    if file.exists():
        return file
    import torch

    axes = {
        each.name: {axis: dim for axis, dim in enumerate(each.shape) if isinstance(dim, str)}
        for each in model.inputs
    }
    options: dict[str, Any] = {"dynamo": False, "dynamic_axes": axes}
    if exporter == "dynamo":
        options = {"dynamic_shapes": (tuple(axes.values()),), "external_data": False}
    example = tuple(map(torch.from_numpy, model.feed(model.sizes[1]).values()))
    file.parent.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        module = model.load(model.repository)
        torch.onnx.export(module, example, file, input_names=list(axes), verbose=False, **options)
    return file


def error_of(tenon: Path, file: Path, feed: Feed, expected: list[Any]) -> float:
    import numpy

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for key, array in feed.items():
            numpy.save(folder / f"{key}.npy", array)
        inputs = [f"{key}={folder / key}.npy" for key in feed]
        line: list[str | Path] = [tenon, "run", file, *inputs, "--out", folder]
        if subprocess.run(line, stdout=subprocess.DEVNULL, check=False).returncode != 0:
            return math.inf
        pairs = [(numpy.load(folder / f"output_{i}.npy"), y) for i, y in enumerate(expected)]
    if any(x.shape != y.shape for x, y in pairs):
        return math.inf
    return float(numpy.max([numpy.abs(x - y).max() / numpy.abs(y).max() for x, y in pairs]))


def compare(model: Model, exporter: str, file: Path, tenon: Path) -> bool:
    """Prints a row of the table for each size, and returns whether the outputs agree."""
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    agreed = True
    for sizes in model.sizes:
        feed = model.feed(sizes)
        error = error_of(tenon, file, feed, session.run(None, feed))
        label = ", ".join(f"{dim} {size}" for dim, size in sizes.items())
        print(f"| {model.repository} | {exporter} | {label} | {error:.1e} |", flush=True)
        agreed &= error <= TOLERANCE
    return agreed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"of {', '.join(MODELS)}")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "tenon")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(MODELS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    if not arguments.tenon.exists():
        parser.error(f"{arguments.tenon} is missing; make it with ./run build")
    enter_environment()

    import onnxruntime

    files = [
        (MODELS[name], exporter, export(name, exporter))
        for name in arguments.models
        for exporter in (["torchscript", "dynamo"] if MODELS[name].load else ["as published"])
    ]
    print(f"| Model | Exporter | Sizes | Error against ONNX Runtime {onnxruntime.__version__} |")
    print("|---|---|---|---|")
    agreed = [compare(model, exporter, file, arguments.tenon) for model, exporter, file in files]
    if not all(agreed):
        print(f"Outputs differ by more than {TOLERANCE} of the largest.", file=sys.stderr)
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
