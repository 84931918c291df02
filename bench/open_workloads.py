"""The work that bench/open_sizes.py times: models whose inputs change in size from run to run."""

import json
import shutil
import subprocess
import sys
import wave
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import decoders
import pretrained
from environment import CACHE
from workloads import RAPID_OCR, Feed, file_in_wheel, from_text, normal, page

SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox")
SENTENCES = [
    "Good morning.",
    "The train leaves at noon.",
    "Please close the door behind you.",
    "How many apples are left in the basket?",
    "Turn left at the second bridge, then follow the river.",
    "It may rain tomorrow.",
    "She put the letter back in its envelope and said nothing more about it.",
    "Your parcel will arrive between nine and eleven on Thursday.",
    "Thank you.",
    "The museum is closed on Mondays, but its garden stays open all year.",
    "We walked along the shore until the lights of the village came into view.",
    "Is anybody there?",
    "Stir the flour into the melted butter, and add the milk a little at a time.",
    "The battery is almost empty.",
    "Nobody knew who had planted the old oak, or why it stood so far from the others.",
    "A flock of geese passed over the frozen lake.",
    "After a long debate, the council agreed to repair the library roof before the winter.",
    "Press the green button to start again.",
    "He had meant to stay for a week, but the island suited him, and he never went home.",
    "The next stop is the central station, where this service ends.",
]


@dataclass
class Series:
    """A model that runs once on each of some .npz files, in order."""

    model: Path
    inputs: list[Path]


@dataclass
class Generation:
    """Greedy decoding of at most `tokens` tokens after a prompt."""

    model: Path
    prompt: list[int]
    tokens: int
    stop: int | None = None
    encoder: Series | None = None


def save(name: str, feeds: Iterable[Feed]) -> list[Path]:
    import numpy

    folder = CACHE / "models" / f"{name}_inputs"
    folder.mkdir(parents=True, exist_ok=True)
    files = []
    for i, feed in enumerate(feeds):
        files.append(folder / f"{i:02}.npz")
        numpy.savez(files[-1], **feed)
    return files


def minilm() -> Series:
    import numpy

    lengths = numpy.linspace(4, 256, 60).round().astype(int)
    feeds = [
        pretrained.MODELS["minilm"].feed({"batch": 1, "length": length}, seed)
        for seed, length in enumerate(numpy.random.default_rng(0).permutation(lengths))
    ]
    for feed in feeds:
        feed["attention_mask"][:] = 1
    return Series(pretrained.export("minilm", "dynamo"), save("minilm", feeds))


def detector() -> Series:
    import numpy

    # The model needs multiples of 32.
    sides = range(160, 641, 32)
    sizes = numpy.random.default_rng(0).permutation([(h, w) for h in sides for w in sides])[:30]
    pages = ({"x": page(height, width, SENTENCES)} for height, width in sizes.tolist())
    return Series(file_in_wheel(RAPID_OCR, "ch_PP-OCRv4_det_infer.onnx"), save("detector", pages))


def utterance(sentence: str, voice: dict[str, dict[str, list[int]]]) -> Feed:
    import numpy

    command = ["espeak-ng", "-q", "--ipa", "-v", "en-us", sentence]
    # espeak-ng gives a line for each clause, and drops the punctuation that Piper keeps.
    clauses = subprocess.check_output(command, encoding="utf-8").strip().splitlines()
    phonemes = ", ".join(clause.strip() for clause in clauses) + sentence[-1]
    symbols = [symbol for phoneme in "^" + phonemes for symbol in (phoneme, "_")] + ["$"]
    ids = [number for symbol in symbols for number in voice["phoneme_id_map"][symbol]]
    return {
        "input": numpy.array([ids], dtype=numpy.int64),
        "input_lengths": numpy.array([len(ids)], dtype=numpy.int64),
        # The first and the last scale noise. At zero, every engine should give the same sound.
        "scales": numpy.array([0, 1, 0], dtype=numpy.float32),
    }


def piper() -> Series:
    import huggingface_hub

    if not shutil.which("espeak-ng"):
        sys.exit("The workload piper needs espeak-ng: apt install espeak-ng")
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, settings = (
        Path(huggingface_hub.hf_hub_download("rhasspy/piper-voices", name + suffix))
        for suffix in ("", ".json")
    )
    voice = json.loads(settings.read_bytes())
    return Series(model, save("piper", (utterance(each, voice) for each in SENTENCES)))


def lstm(steps: int) -> Series:
    text = """lstm (float[steps, 1, 256] x) => (float[steps, 1, 256] y) {
        axis = Constant<value_ints = [1]>()
        a = LSTM<hidden_size = 256>(x, w0, r0, b0)  b = Squeeze(a, axis)
        c = LSTM<hidden_size = 256>(b, w1, r1, b1)  y = Squeeze(c, axis) }"""
    shapes = {"w": (1, 1024, 256), "r": (1, 1024, 256), "b": (1, 2048)}
    named = [(f"{kind}{layer}", shape) for layer in range(2) for kind, shape in shapes.items()]
    # Larger weights would make the state chaotic, and rounding errors would grow with the steps.
    weights = {name: normal(*shape, seed=i + 1) / 24 for i, (name, shape) in enumerate(named)}
    workload = from_text("lstm", text, weights, normal(steps, 1, 256))
    return Series(workload.file, save(f"lstm_{steps}", [workload.feed]))


def smollm2(prompt: int, tokens: int) -> Generation:
    import transformers

    text = transformers.AutoTokenizer.from_pretrained(decoders.SMOLLM2).encode(" ".join(SENTENCES))
    ids = [text[i % len(text)] for i in range(prompt)]
    return Generation(decoders.smollm2(), ids, tokens)


def whisper() -> Generation:
    """Transcribes 25 seconds of a LibriVox reading of Sense and Sensibility."""
    import numpy
    import transformers

    if not SPEECH.exists():
        sys.exit(f"The workload whisper needs {SPEECH}: apt install pocketsphinx-testdata")
    samples = b""
    for file in sorted(SPEECH.glob("*.wav")):
        with wave.open(str(file)) as clip:
            samples += clip.readframes(clip.getnframes())
    processor = transformers.WhisperProcessor.from_pretrained(decoders.WHISPER)
    sound = numpy.frombuffer(samples, "<i2") / numpy.float32(32768)
    features = processor.feature_extractor(sound, sampling_rate=16000, return_tensors="np")
    inputs = save("whisper", [{"input_features": features.input_features}])
    *prompt, stop = processor.tokenizer.convert_tokens_to_ids(
        ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>", "<|endoftext|>"]
    )
    encoder, decoder = decoders.whisper()
    return Generation(decoder, prompt, 224, stop, Series(encoder, inputs))


WORKLOADS: dict[str, Callable[[], Series | Generation]] = {
    "minilm": minilm,
    "detector": detector,
    "piper": piper,
    "smollm2": partial(smollm2, 128, 128),
    "smollm2_2000": partial(smollm2, 1984, 32),
    "whisper": whisper,
    "lstm_500": partial(lstm, 500),
    "lstm_10000": partial(lstm, 10_000),
}
