#pragma once

/// Turns an f32 model to f16 or bf16, as `docs/half-precision.md` describes:
///
///     Model model(half_precision()(load_onnx("resnet50.onnx")), {.backend = cuda()});

#include <tenon/pass/half_options.hpp>
#include <tenon/pass/passes.hpp>

namespace tenon {
namespace passes {

struct HalfPrecision {
  using provides = Analyses<Inferred>;
  HalfPrecisionOptions options;
  Graph operator()(Graph graph) const;
};

}  // namespace passes

/// Folds constants and batch norms in f32. Then it gives products, convolutions, their weights and
/// what is computed from them the half type. Inputs, outputs and variables keep their types.
inline passes::HalfPrecision half_precision(HalfPrecisionOptions options = {}) {
  return {std::move(options)};
}

}  // namespace tenon
