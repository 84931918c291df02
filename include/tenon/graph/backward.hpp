#pragma once

/// The arguments of a descriptor's `gradient` and `in_training`. Here is the gradient of a sigmoid:
///
///     std::vector<AnyValue> gradient(const Backward& node) const {
///       const AnyValue y = node.output();
///       return {node.gradient() * y * (1 - y)};
///     }

#include <functional>
#include <vector>

#include <tenon/graph/value.hpp>

namespace tenon {

/// One node of the forward graph, with the gradients of its outputs. All its shapes are known.
///
/// A descriptor's `gradient` returns a value for each input, or an empty one for zero. Tenon
/// converts that to the input's type, and sums or expands it to the input's shape if either
/// broadcasts to the other. The gradient of a complex value is d/dRe + i d/dIm.
class Backward {
 public:
  struct Input {
    AnyValue value;
    bool is_wanted;
  };
  struct Output {
    AnyValue value;
    AnyValue gradient;
    bool has_gradient;
  };

  Backward(std::vector<Input> inputs, std::vector<Output> outputs);

  Graph& graph() const { return output().graph(); }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }

  /// Returns an empty value for an optional input that was left out.
  AnyValue input(int i = 0) const { return i < input_count() ? inputs_.at(i).value : AnyValue(); }
  /// True if the gradient of input `i` will be used. A rule may skip the others.
  bool wants(int i) const { return i < input_count() && inputs_.at(i).is_wanted; }

  AnyValue output(int i = 0) const { return outputs_.at(i).value; }
  /// Returns the gradient of output `i`, which has that output's type and shape.
  AnyValue gradient(int i = 0) const { return outputs_.at(i).gradient; }
  /// False if no gradient reaches output `i`. `gradient(i)` is then all zeros.
  bool has_gradient(int i) const { return outputs_.at(i).has_gradient; }

  // Internal. The gradients of `detail::CoreOperators`, in their order.
  const decltype(detail::OpRecord::gradient)* core_rules() const { return core_rules_; }

 private:
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  const decltype(detail::OpRecord::gradient)* core_rules_;
};

/// Lets an operator such as dropout draw random numbers that differ between nodes and between runs,
/// and yet can be reproduced.
struct TrainingStep {
  /// Returns the number of earlier runs, as an i64 scalar.
  std::function<AnyValue()> count;
  std::int64_t seed;
};

}  // namespace tenon
