/// Streams a mono WAV file through a causal ONNX model of [1, 1, time], a block at a time.
///
/// usage: stream_wav MODEL.onnx IN.wav OUT.wav

#include <cstdio>

#include <sndfile.hh>

#include <tenon/tenon.hpp>

using namespace tenon;

// From `tenon ops --for MODEL`. No other operator is linked.
inline constexpr auto model_ops =
    onnx_ops::arithmetic | onnx_ops::activation | onnx_ops::convolution;

int main(int argc, char** argv) try {
  require(argc == 4, "usage: stream_wav MODEL.onnx IN.wav OUT.wav");
  constexpr int block = 64;
  Stream stream(load_onnx(argv[1], model_ops), {.axis = "time", .max_block = block});

  SndfileHandle in(argv[2]);
  require(in.error() == 0, argv[2], ": ", in.strError());
  require(in.channels() == 1, argv[2], ": it has ", in.channels(), " channels, not 1");
  SndfileHandle out(argv[3], SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_FLOAT, 1, in.samplerate());
  require(out.error() == 0, argv[3], ": ", out.strError());

  std::array<float, block> dry{};
  std::array<float, block> wet{};
  while (const std::int64_t count = in.read(dry.data(), block)) {
    // These three lines are what an audio callback would hold.
    const Tensor x = Tensor::borrow(std::span(dry).first(count), {1, 1, count});
    const Tensor y = Tensor::borrow(std::span(wet).first(count), {1, 1, count});
    stream.run({&x, 1}, {&y, 1});
    require(out.write(wet.data(), count) == count, argv[3], ": ", out.strError());
  }
  return 0;
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
