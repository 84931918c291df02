#pragma once

/// Loss functions. Each gives a loss for every sample or element, for the caller to reduce:
/// `g.add(ops::ReduceMean{}, g.add(ops::SquaredError{}, prediction, target))`.

#include <tenon/ops/activation.hpp>

namespace tenon {
namespace ops {

struct SoftmaxCrossEntropy {
  static constexpr auto sig =
      signature({.name = "SoftmaxCrossEntropy",
                 .types = {"T: floats", "I: {i32, i64}"},
                 .inputs = {"logits: T[..., classes]", "labels: I[...]"},
                 .outputs = {"loss: T[...]"},
                 .doc = "Minus the logarithm of the probability that Softmax gives to the label."});

  AnyValue compose(AnyValue logits, AnyValue labels) const;
};

struct SigmoidCrossEntropy {
  static constexpr auto sig =
      signature({.name = "SigmoidCrossEntropy",
                 .types = {"T: floats"},
                 .inputs = {"logit: T", "target: T"},
                 .outputs = {"loss: T"},
                 .doc = "The cross-entropy of Sigmoid(logit) against a probability."});

  template <class T>
  TENON_FN T operator()(T logit, T target) const {
    return Softplus{}(logit)-logit * target;
  }
  /// The gradient is stated because the derived one would be wrong at 0, as that of Softplus would.
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct SquaredError {
  static constexpr auto sig = signature({.name = "SquaredError",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T", "target: T"},
                                         .outputs = {"loss: T"},
                                         .doc = "(x - target)^2."});

  template <class T>
  TENON_FN T operator()(T x, T target) const {
    return (x - target) * (x - target);
  }
};

struct Huber {
  static constexpr auto sig =
      signature({.name = "Huber",
                 .types = {"T: floats"},
                 .inputs = {"x: T", "target: T"},
                 .outputs = {"loss: T"},
                 .doc = "Half the squared error up to delta, and linear beyond it."});
  float delta = 1;
  static constexpr auto attrs = fields(field("delta", &Huber::delta, {.min = 0}));

  template <class T>
  TENON_FN T operator()(T x, T target) const {
    const T error = x - target;
    const T distance = math::abs(error);
    return math::where(distance < T(delta), T(0.5) * error * error,
                       T(delta) * (distance - T(0.5) * T(delta)));
  }
};

inline constexpr auto loss =
    operators<SoftmaxCrossEntropy, SigmoidCrossEntropy, SquaredError, Huber>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::loss)&);

}  // namespace tenon
