#pragma once

#include <random>

#include <tenon/runtime/generator.hpp>

namespace tenon::detail {

/// Chooses a token from logits. It allocates only when it meets a larger vocabulary.
class Sampler {
 public:
  /// Throws if the settings are out of range.
  explicit Sampler(const Sampling& settings);

  void reset() { random_.seed(settings_.seed); }
  /// Throws if a logit is NaN, or all are -infinity.
  std::int64_t choose(std::span<const float> logits);

 private:
  struct Candidate {
    double weight;
    std::int64_t token;
  };

  Sampling settings_;
  std::mt19937_64 random_;
  std::vector<Candidate> candidates_;
};

}  // namespace tenon::detail
