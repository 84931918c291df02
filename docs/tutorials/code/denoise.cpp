#include <iostream>
#include <iterator>
#include <vector>

#include "denoiser.hpp"

int main(int argc, char** argv) try {
  Denoiser denoiser(argc > 1 ? argv[1] : "denoiser.onnx");

  const std::vector<float> noisy(std::istream_iterator<float>(std::cin), {});
  std::vector<float> smooth(noisy.size());
  denoiser.run(noisy, smooth);

  for (const float value : smooth) std::cout << value << '\n';
} catch (const tenon::Error& error) {
  std::cerr << "denoise: " << error.what() << '\n';
  return 1;
}
