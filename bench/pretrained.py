"""Pretrained models from Hugging Face, with their inputs, and their export to ONNX."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from environment import CACHE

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
    published: str = "onnx/model.onnx"
    # How many random inputs are compared at each size. The median error counts.
    draws: int = 1

    def feed(self, sizes: Sizes, seed: int = 0) -> Feed:
        import numpy

        random = numpy.random.default_rng(seed)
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


def object_detector(repository: str) -> Any:
    import transformers

    model = transformers.AutoModelForObjectDetection.from_pretrained(repository)
    return as_module(model, lambda pixels: model(pixels).to_tuple()[:2])


def speech_recogniser(repository: str) -> Any:
    import transformers

    model = transformers.AutoModelForCTC.from_pretrained(repository)
    return as_module(model, lambda samples: model(samples).logits)


def text_encoder(repository: str) -> Any:
    import transformers

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(repository).encoder
    return as_module(model, lambda tokens, mask: model(tokens, mask).last_hidden_state)


def text_decoder(repository: str) -> Any:
    import transformers

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(repository)

    def forward(tokens: Any, mask: Any, encoded: Any) -> Any:
        source = {"attention_mask": mask, "encoder_outputs": (encoded,)}
        return model(decoder_input_ids=tokens, use_cache=False, **source).logits

    return as_module(model, forward)


BATCHES = [{"batch": 1}, {"batch": 2}, {"batch": 3}]
SENTENCES = [
    Input("input_ids", ("batch", "length"), 30522),
    Input("attention_mask", ("batch", "length"), 2),
    Input("token_type_ids", ("batch", "length"), 2),
]
MODELS = {
    "minilm": Model(
        "Xenova/all-MiniLM-L6-v2",
        SENTENCES,
        [{"batch": 1, "length": 7}, {"batch": 2, "length": 128}, {"batch": 5, "length": 33}],
    ),
    # It rounds its activations to 8 bits. If a last bit tips one of them the other way, the outputs
    # move by about 1e-2, as they do between ONNX Runtime's own levels of optimisation. That is
    # certain for long inputs, so these are short enough for most draws to escape it.
    "minilm_int8": Model(
        "Xenova/all-MiniLM-L6-v2",
        SENTENCES,
        [{"batch": 1, "length": 1}, {"batch": 1, "length": 3}, {"batch": 2, "length": 2}],
        published="onnx/model_quantized.onnx",
        draws=9,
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
    "detr": Model(
        "facebook/detr-resnet-50",
        [Input("pixels", ("batch", 3, "height", "width"))],
        [
            {"batch": 1, "height": 480, "width": 640},
            {"batch": 2, "height": 160, "width": 224},
            {"batch": 1, "height": 197, "width": 175},
        ],
        object_detector,
        # On some inputs it magnifies rounding tenfold, in ONNX Runtime too.
        draws=3,
    ),
    "wav2vec2": Model(
        "facebook/wav2vec2-base-960h",
        [Input("samples", ("batch", "length"))],
        [{"batch": 1, "length": 48000}, {"batch": 2, "length": 4000}, {"batch": 1, "length": 9001}],
        speech_recogniser,
    ),
    "t5_encoder": Model(
        "google-t5/t5-small",
        [
            Input("input_ids", ("batch", "length"), 32000),
            Input("attention_mask", ("batch", "length"), 2),
        ],
        [{"batch": 1, "length": 64}, {"batch": 2, "length": 9}, {"batch": 3, "length": 150}],
        text_encoder,
    ),
    "t5_decoder": Model(
        "google-t5/t5-small",
        [
            Input("input_ids", ("batch", "length"), 32000),
            Input("attention_mask", ("batch", "source"), 2),
            Input("encoded", ("batch", "source", 512)),
        ],
        [
            {"batch": 1, "length": 16, "source": 64},
            {"batch": 2, "length": 5, "source": 9},
            {"batch": 1, "length": 1, "source": 150},
        ],
        text_decoder,
    ),
}


def export(name: str, exporter: str) -> Path:
    model = MODELS[name]
    if model.load is None:
        import huggingface_hub

        return Path(huggingface_hub.hf_hub_download(model.repository, model.published))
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
