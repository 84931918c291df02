"""SmolLM2 with narrow weights, as each peer's own tools make it."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

import decoders
from environment import CACHE, ROOT


def cached(name: str, write: Callable[[Path], object]) -> Path:
    file = CACHE / "models" / name
    if not file.exists():
        # A file that is cut short must not look whole.
        partial = file.with_name("partial_" + name)
        partial.unlink(missing_ok=True)
        write(partial)
        partial.rename(file)
    return file


def in_four_bits(accuracy_level: int) -> Path:
    """ONNX Runtime's quantiser leaves the embedding table in f32."""

    def write(file: Path) -> None:
        import onnx
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        model = onnx.load(decoders.smollm2())
        quantiser = MatMulNBitsQuantizer(
            model, block_size=32, is_symmetric=True, accuracy_level=accuracy_level
        )
        quantiser.process()
        quantiser.model.save_model_to_file(str(file))

    return cached(f"smollm2_q4_level_{accuracy_level}.onnx", write)


def in_halves() -> Path:
    line: list[str | Path] = [ROOT / "build" / "tenon", "quantise", decoders.smollm2()]
    return cached("smollm2_f16.onnx", lambda file: subprocess.check_output([*line, file, "--bits=16"]))


def write_gguf(file: Path) -> None:
    import gguf
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(decoders.SMOLLM2, dtype=torch.float32)
    config = model.config
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    tokeniser = transformers.AutoTokenizer.from_pretrained(decoders.SMOLLM2)
    pairs = json.loads(tokeniser.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokeniser.convert_ids_to_tokens(range(config.vocab_size)))
    writer.add_token_merges([" ".join(pair) for pair in pairs])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.named_parameters():
        values = tensor.detach()
        # llama.cpp rotates neighbouring elements of a head, and not its two halves.
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            halves = values.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            values = halves.transpose(1, 2).reshape(values.shape)
        own_name = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(own_name, (values.half() if values.ndim == 2 else values).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_in_halves() -> Path:
    return cached("smollm2_f16.gguf", write_gguf)


def gguf_q4_0() -> Path:
    """With `--pure` the output's matrix has 4 bits too, as it has in the ONNX model."""
    line: list[str | Path] = ["llama-quantize", "--pure", gguf_in_halves()]
    return cached(
        "smollm2_q4_0.gguf",
        lambda file: subprocess.check_output([*line, file, "Q4_0"], stderr=subprocess.DEVNULL),
    )
