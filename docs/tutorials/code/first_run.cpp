#include <iostream>

#include <tenon/tenon.hpp>

int main() {
  const tenon::Model model(tenon::load_onnx("denoiser.onnx"));
  const tenon::Tensor smooth = model.run({tenon::load_tensor("noisy.npy")})[0];
  std::cout << to_string(smooth.type()) << ", at most " << std::ranges::max(smooth.values<float>())
            << '\n';
}
