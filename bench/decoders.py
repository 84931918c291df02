"""Exports models that generate tokens, with their key-value caches under Optimum's names."""

from pathlib import Path
from typing import Any

from environment import CACHE
from pretrained import as_module

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER = "openai/whisper-tiny"

# By the name of an input or an output, the names of its open axes after the batch.
OpenAxes = dict[str, dict[int, str]]


def export(
    module: Any, example: tuple[Any, ...], file: Path, inputs: OpenAxes, outputs: OpenAxes
) -> None:
    import torch

    file.parent.mkdir(parents=True, exist_ok=True)
    # An export that is interrupted must not leave a file that looks whole.
    partial = file.with_suffix(".partial")
    with torch.no_grad():
        torch.onnx.export(
            module,
            example,
            partial,
            opset_version=17,
            dynamo=False,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} | axes for name, axes in (inputs | outputs).items()},
        )
    partial.rename(file)


def slots(layers: int, infix: str = "") -> list[str]:
    return [f"{layer}.{infix}{kind}" for layer in range(layers) for kind in ("key", "value")]


def to_cache(tensors: tuple[Any, ...]) -> Any:
    """The tensors are the keys and the values of each layer in turn."""
    import transformers

    cache = transformers.DynamicCache()
    for layer, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(keys, values, layer)
    return cache


def from_cache(cache: Any) -> list[Any]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def smollm2() -> Path:
    file = CACHE / "models" / "smollm2.onnx"
    if file.exists():
        return file
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(
        SMOLLM2, dtype=torch.float32, attn_implementation="eager"
    )
    export_decoder(model, file)
    return file


def export_decoder(model: Any, file: Path) -> None:
    import torch

    def forward(ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
        cache = to_cache(past)
        return model(ids, mask, positions, cache, use_cache=True).logits, *from_cache(cache)

    config = model.config
    own = slots(config.num_hidden_layers)
    inputs = {"input_ids": {1: "new"}, "attention_mask": {1: "total"}, "position_ids": {1: "new"}}
    inputs |= {f"past_key_values.{slot}": {2: "past"} for slot in own}
    outputs = {"logits": {1: "new"}} | {f"present.{slot}": {2: "total"} for slot in own}
    past = (2, config.num_key_value_heads, 5, config.head_dim)
    example = (
        torch.ones(2, 3).long(),
        torch.ones(2, 8).long(),
        torch.arange(5, 8).repeat(2, 1),
        *(torch.zeros(past, dtype=model.dtype) for _ in own),
    )
    export(as_module(model, forward), example, file, inputs, outputs)


def export_whisper_encoder(model: Any, file: Path) -> None:
    """It gives the keys and values of cross-attention, so that no step computes them again."""
    import torch

    config = model.config

    def forward(features: Any) -> tuple[Any, ...]:
        hidden = model.model.encoder(features).last_hidden_state
        heads = config.decoder_attention_heads
        shape = (-1, config.max_source_positions, heads, config.d_model // heads)
        return tuple(
            project(hidden).view(shape).transpose(1, 2)
            for layer in model.model.decoder.layers
            for project in (layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)
        )

    cross = slots(config.decoder_layers, "encoder.")
    outputs: OpenAxes = {f"past_key_values.{slot}": {} for slot in cross}
    example = (torch.zeros(2, config.num_mel_bins, 2 * config.max_source_positions),)
    export(as_module(model, forward), example, file, {"input_features": {}}, outputs)


def export_whisper_decoder(model: Any, file: Path) -> None:
    import torch
    import transformers

    config = model.config
    own, cross = (slots(config.decoder_layers, infix) for infix in ("decoder.", "encoder."))

    def forward(ids: Any, *past: Any) -> tuple[Any, ...]:
        growing, fixed = to_cache(past[: len(own)]), to_cache(past[len(own) :])
        # A cache concatenates what it is given, which would export as a copy at every step.
        unchanged = iter(past[len(own) :])
        for layer in fixed.layers:
            layer.keys, layer.values = next(unchanged), next(unchanged)
        # The encoder's states only mark a layer as cross-attention: the cache is read instead.
        hidden = model.model.decoder(
            ids,
            encoder_hidden_states=torch.empty(0),
            cache=transformers.EncoderDecoderCache(growing, fixed),
            use_cache=True,
        ).last_hidden_state
        return model.proj_out(hidden), *from_cache(growing)

    inputs = {"input_ids": {1: "new"}} | {f"past_key_values.{slot}": {2: "past"} for slot in own}
    inputs |= {f"past_key_values.{slot}": {} for slot in cross}
    outputs = {"logits": {1: "new"}} | {f"present.{slot}": {2: "total"} for slot in own}
    heads = config.decoder_attention_heads
    lengths = [5] * len(own) + [config.max_source_positions] * len(cross)
    example = (
        torch.ones(2, 3).long(),
        *(torch.zeros(2, heads, length, config.d_model // heads) for length in lengths),
    )
    export(as_module(model, forward), example, file, inputs, outputs)


def whisper() -> tuple[Path, Path]:
    """The encoder and the decoder."""
    encoder, decoder = (
        CACHE / "models" / f"whisper_{part}.onnx" for part in ("encoder", "decoder")
    )
    if not (encoder.exists() and decoder.exists()):
        import transformers

        model = transformers.WhisperForConditionalGeneration.from_pretrained(
            WHISPER, attn_implementation="eager"
        )
        export_whisper_encoder(model, encoder)
        export_whisper_decoder(model, decoder)
    return encoder, decoder
