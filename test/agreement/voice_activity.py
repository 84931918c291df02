"""Compares a Stream with ONNX Runtime on Silero's voice detector, over a minute of speech.

usage: voice_activity.py MODEL.onnx SPEECH.wav..., after `ninja -C build test/voice_activity`

The files are mono, with 16 bits at 16 kHz. They play in turn, and again until the minute is full.
"""

import subprocess
import sys
import tempfile
import wave
from pathlib import Path

from environment import ROOT, enter_environment

TOLERANCE = 1e-4
RATE, CHUNK, CONTEXT = 16_000, 512, 64


def frames_of(name: str) -> bytes:
    with wave.open(name) as file:
        if file.getparams()[:3] != (1, 2, RATE):
            sys.exit(f"{name} is not mono, with 16 bits at {RATE} Hz")
        return bytes(file.readframes(file.getnframes()))


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    enter_environment()

    import numpy
    import onnxruntime

    model, *files = sys.argv[1:]
    speech = numpy.frombuffer(b"".join(map(frames_of, files)), "<i2").astype("float32") / 32768
    signal = numpy.resize(speech, 60 * RATE + CONTEXT)
    chunks = numpy.lib.stride_tricks.sliding_window_view(signal, CONTEXT + CHUNK)[::CHUNK]

    session = onnxruntime.InferenceSession(model)
    state = numpy.zeros((2, 1, 128), "float32")
    expected = []
    for chunk in chunks:
        feed = {"input": chunk[None], "state": state, "sr": numpy.array(RATE)}
        chance, state = session.run(None, feed)
        expected.append(chance.item())
    with tempfile.TemporaryDirectory() as name:
        given, found = Path(name, "chunks.npy"), Path(name, "chances.npy")
        numpy.save(given, chunks)
        subprocess.run([ROOT / "build/test/voice_activity", model, given, found], check=True)
        error = numpy.abs(numpy.load(found) - expected).max()
    voiced = sum(each > 0.5 for each in expected)
    print(f"{voiced} of {len(chunks)} chunks are speech. The largest difference is {error:.1e}.")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
