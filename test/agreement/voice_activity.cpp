/// usage: voice_activity MODEL.onnx CHUNKS.npy OUT.npy
///
/// Streams each row of CHUNKS through Silero's voice detector, for
/// test/agreement/voice_activity.py.

#include <iostream>

#include <tenon/tenon.hpp>

using namespace tenon;

int main(int argc, char** argv) try {
  require(argc == 4, "usage: voice_activity MODEL.onnx CHUNKS.npy OUT.npy");
  const Tensor chunks = load_tensor(argv[2]);
  const std::int64_t length = chunks.shape()[1];
  Graph g = load_onnx(argv[1]);
  g.refine({g.inputs()[0]}, {{}, {1, length}});
  g.refine({g.inputs()[1]}, {{}, {2, 1, 128}});
  Stream stream(feeding_back("stateN", "state")(g));

  const Tensor rate = Tensor::scalar<std::int64_t>(16'000);
  const Tensor chances(DType::f32, {chunks.shape()[0]});
  for (std::int64_t i = 0; i < chances.size(); ++i) {
    const Tensor x =
        Tensor::borrow(chunks.values<float>().subspan(i * length, length), {1, length});
    chances.values<float>()[i] = stream.run({x, rate})[0].values<float>()[0];
  }
  save_tensor(argv[3], chances);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
