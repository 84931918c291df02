#include "denoiser.hpp"

#include "model_ops.hpp"

using namespace tenon;

Denoiser::Denoiser(const std::filesystem::path& file)
    : context_(compile(load_onnx(file, model_ops),
                       {.backend = cpu({.threads = 1}), .bounds = {{"length", max_length}}})) {}

void Denoiser::run(std::span<const float> noisy, std::span<float> smooth) {
  const Tensor input = Tensor::borrow(noisy, {1, std::ssize(noisy)});
  const Tensor output = Tensor::borrow(smooth, {1, std::ssize(smooth)});
  context_.run({&input, 1}, {&output, 1});
}
