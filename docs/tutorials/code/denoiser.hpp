#pragma once

#include <filesystem>
#include <span>

#include <tenon/runtime/program.hpp>

class Denoiser {
 public:
  static constexpr int max_length = 1024;

  explicit Denoiser(const std::filesystem::path& file);
  void run(std::span<const float> noisy, std::span<float> smooth);

 private:
  tenon::Context context_;
};
