#pragma once

/// Stores a model's weights in fewer bits, as `docs/quantise.md` describes:
///
///     save_onnx(quantise_weights({.bits = 4})(load_onnx("model.onnx")), "model_q4.onnx");

#include <functional>

#include <tenon/pass/passes.hpp>

namespace tenon {

/// What became of the weights of one node.
struct QuantisedLayer {
  std::string name;
  Ints shape;
  /// The norm of the change in the weights, over their own norm.
  double error = 0;
  /// Weights that several layers share count only for the first.
  std::int64_t bytes_before = 0;
  std::int64_t bytes_after = 0;
  /// The earlier layer that has the same weights, if there is one.
  std::string shares_with{};
  /// Why the weights stay as they were. It is empty if they were quantised.
  std::string left_because{};
};

struct QuantiseOptions {
  /// 4 or 8 for integers in blocks, or 16 for f16.
  int bits = 4;
  /// How many weights share a scale: a power of two from 16 to 256.
  int block_size = 32;
  /// Gives each block a zero point of its own. Otherwise its range is symmetric.
  bool zero_points = false;
  /// That of each `ops::MatMulNBits`.
  int accuracy_level = 0;

  /// Patterns with `*` and `?`, for the name of a node or of its weights. One also matches all that
  /// is below it, as `/lm_head` does `/lm_head/MatMul`. It is an error if one matches no layer.
  std::vector<std::string> skip{};
  /// If there are any of these, the layers that match none are left as they are.
  std::vector<std::string> only{};
  /// Smaller weights, counted in elements, would save little. They are not reported either.
  std::int64_t min_matrix_size = 1 << 14;
  std::int64_t min_table_size = 1 << 20;

  /// With 0, there is one for each core. The result does not depend on it.
  int threads = 0;
  /// Called after each layer, on the caller's thread. `progress` rises to 1.
  std::function<void(const QuantisedLayer& layer, double progress)> report{};
};

namespace passes {

struct QuantiseWeights {
  using provides = Analyses<Inferred>;
  QuantiseOptions options;
  Graph operator()(Graph graph) const;
};

}  // namespace passes

/// Folds constants, and rounds the constant matrices of products and the embedding tables. In f16
/// it rounds the filters of convolutions too. All that a run computes keeps its type.
inline passes::QuantiseWeights quantise_weights(QuantiseOptions options = {}) {
  return {std::move(options)};
}

}  // namespace tenon
