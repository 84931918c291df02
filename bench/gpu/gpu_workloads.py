"""What bench/gpu/cuda_peers.py times, as PyTorch has it. All weights are random."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from pretrained import as_module
from workloads import seeded_model

functional = torch.nn.functional


@dataclass
class Workload:
    module: Any
    inputs: list[Any]
    # The operator of docs/examples/loop_bodies.hpp that Tenon runs, with its gradients.
    body: str = ""
    # It reads its first input and writes as much, so memory bounds its speed.
    is_like_a_copy: bool = False


def function(forward: Callable[..., Any], *shapes: tuple[int, ...], **more: Any) -> Workload:
    return Workload(as_module(None, forward), [torch.randn(shape) for shape in shapes], **more)


def vision(name: str, batch: int, small: bool) -> Workload:
    side = 32 if small else 224
    return Workload(
        seeded_model(name), [torch.randn(min(batch, 2) if small else batch, 3, side, side)]
    )


def bert(batch: int, small: bool) -> Workload:
    import transformers

    config = transformers.BertConfig(num_hidden_layers=1 if small else 12)
    model = transformers.BertModel(config, add_pooling_layer=False)
    ids = torch.randint(config.vocab_size, (2, 8) if small else (batch, 128))
    return Workload(as_module(model, lambda each: model(each).last_hidden_state), [ids])


def rms_norm(x: Any, scale: Any) -> Any:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return (wide * torch.rsqrt((wide * wide).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * scale


def gelu_chain(x: Any) -> Any:
    return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def rows(body: Callable[..., Any], small: bool, *others: tuple[int, ...]) -> Workload:
    return function(body, (16 if small else 65536, 1024), *others, is_like_a_copy=True)


def attention(small: bool) -> Workload:
    shape = (1, 2, 80, 64) if small else (4, 16, 2048, 64)
    return function(functional.scaled_dot_product_attention, shape, shape, shape)


def energy(x: Any, m: Any) -> Any:
    squares = sum((x[:, None, axis] - x[None, :, axis]) ** 2 for axis in range(3))
    position = torch.arange(len(m), device=m.device)
    depth = torch.where(position[:, None] == position, 0, m * torch.rsqrt(0.01 + squares))
    return -m * depth.sum(1) / 2


def pairwise_sum(small: bool) -> Workload:
    count = 200 if small else 8192
    return function(energy, (count, 3), (count,), body="Gravity")


def scan_by_doubling(x: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
    """A loop over the steps would be thousands of small kernels, and take minutes to compile."""
    decay, state = torch.exp(dt[..., None] * a), (dt * x)[..., None] * b[:, None]
    reach = 1
    while reach < len(x):
        state = torch.cat([state[:reach], state[reach:] + decay[reach:] * state[:-reach]])
        decay = torch.cat([decay[:reach], decay[reach:] * decay[:-reach]])
        reach *= 2
    return (state * c[:, None]).sum(-1)


def selective_scan(small: bool) -> Workload:
    steps, width = (20, 8) if small else (2048, 512)
    shapes = [(steps, width), (steps, width), (width, 16), (steps, 16), (steps, 16)]
    work = function(scan_by_doubling, *shapes, body="SelectiveScan")
    work.inputs[1:3] = [work.inputs[1].abs() / 10, -work.inputs[2].abs()]
    return work


# Each is made for a rehearsal if it is asked to be small, and is timed in these precisions.
WORKLOADS: dict[str, tuple[Callable[[bool], Workload], list[str]]] = {
    "ResNet-50, batch 1": (lambda small: vision("resnet50", 1, small), ["f16", "TF32"]),
    "ResNet-50, batch 64": (lambda small: vision("resnet50", 64, small), ["f16", "TF32"]),
    "MobileNetV2, batch 1": (lambda small: vision("mobilenet_v2", 1, small), ["f16", "TF32"]),
    "MobileNetV2, batch 64": (lambda small: vision("mobilenet_v2", 64, small), ["f16", "TF32"]),
    "BERT-base, batch 1": (lambda small: bert(1, small), ["f16", "TF32"]),
    "BERT-base, batch 32": (lambda small: bert(32, small), ["f16", "TF32"]),
    "Softmax": (lambda small: rows(lambda x: x.softmax(-1), small), ["f16", "f32"]),
    "RMS norm": (lambda small: rows(rms_norm, small, (1024,)), ["f16", "f32"]),
    "GELU chain": (lambda small: rows(gelu_chain, small), ["f16", "f32"]),
    "Attention": (attention, ["f16"]),
    "Pairwise sum, with gradients": (pairwise_sum, ["f32"]),
    "Selective scan, with gradients": (selective_scan, ["f32"]),
}


def smollm2_like(small: bool) -> Any:
    """SmolLM2-135M's architecture."""
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=512 if small else 49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=1 if small else 30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
        attn_implementation="eager",
    )
    return transformers.LlamaForCausalLM(config).eval()


class StaticDecoder:
    """A Llama's step on a cache of fixed size, which a CUDA graph can replay."""

    def __init__(self, model: Any, capacity: int) -> None:
        self.model = model
        config, like = model.config, {"device": model.device, "dtype": model.dtype}
        shape = (1, config.num_key_value_heads, capacity, config.head_dim)
        self.caches = [[torch.zeros(shape, **like) for _ in "kv"] for _ in model.model.layers]
        self.slots = torch.arange(capacity, device=model.device)
        self.cosines, self.sines = model.model.rotary_emb(self.caches[0][0], self.slots[None])
        self.token = torch.zeros(1, 1, dtype=torch.long, device=model.device)
        self.position = torch.zeros(1, dtype=torch.long, device=model.device)

    def rotated(self, x: Any) -> Any:
        first, second = x.chunk(2, -1)
        turned = torch.cat([-second, first], -1)
        return x * self.cosines[:, self.position] + turned * self.sines[:, self.position]

    def step(self) -> Any:
        """Returns the logits, and leaves the next token and position on the device."""
        x = self.model.model.embed_tokens(self.token)
        seen = (self.slots <= self.position).view(1, 1, 1, -1)
        for layer, (keys, values) in zip(self.model.model.layers, self.caches, strict=True):
            own, normed = layer.self_attn, layer.input_layernorm(x)
            q, k, v = (
                project(normed).view(1, -1, 1, own.head_dim)
                for project in (own.q_proj, own.k_proj, own.v_proj)
            )
            keys.index_copy_(2, self.position, self.rotated(k))
            values.index_copy_(2, self.position, v)
            # The heads that share keys stand as queries, which every fused kernel takes.
            grouped = self.rotated(q).view(1, keys.shape[1], -1, own.head_dim)
            mixed = functional.scaled_dot_product_attention(grouped, keys, values, seen)
            x = x + own.o_proj(mixed.reshape(1, 1, -1))
            x = x + layer.mlp(layer.post_attention_layernorm(x))
        logits = self.model.lm_head(self.model.model.norm(x))
        self.token.copy_(logits.argmax(-1))
        self.position.add_(1)
        return logits.flatten()
