#pragma once

/// Sources of random numbers, from which dropout and ONNX's random operators are composed.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct RandomUniform {
  static constexpr auto sig =
      signature({.name = "RandomUniform",
                 .inputs = {"draw: i64[] // Each value gives other numbers."},
                 .outputs = {"y: f32"},
                 .doc = "Numbers from 0 up to 1, the same on every device for one seed and draw."});
  Ints shape{};
  std::int64_t seed = 0;
  static constexpr auto attrs = fields(field("shape", &RandomUniform::shape, {.min = 0}),
                                       field("seed", &RandomUniform::seed));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue draw) const;
};

struct Entropy {
  static constexpr auto sig = signature({.name = "Entropy",
                                         .outputs = {"draw: i64[]"},
                                         .traits = {.impure = true},
                                         .doc = "Another number at each run, from the system."});

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct DropoutMask {
  static constexpr auto sig = signature(
      {.name = "DropoutMask",
       .inputs = {"draw: i64[] // Each value gives another mask.", "unread like: any",
                  "ratio: f64[] // The chance that an element is dropped."},
       .outputs = {"kept: bool"},
       .traits = {.impure = true},
       .doc = "The mask of ONNX's Dropout in training mode. With a seed and a draw of 0 it is that "
              "of ONNX's reference, which uses NumPy's Mersenne Twister."});
  std::int64_t seed = -1;
  static constexpr auto attrs =
      fields(field("seed", &DropoutMask::seed,
                   {.min = -1, .doc = "With -1, each run takes one from the system."}));

  void infer(Inference& types) const { types.refine_output(0, types.input(1)); }
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
  std::vector<AnyValue> in_training(const std::vector<AnyValue>& inputs,
                                    const TrainingStep& step) const;
};

inline constexpr auto randomness = operators<RandomUniform, Entropy, DropoutMask>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::randomness)&);

}  // namespace tenon
