#pragma once

/// Normalisation layers, softmax and dropout: `g.add(ops::Softmax{.axis = -1}, x)`.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct BatchNorm {
  static constexpr auto sig =
      signature({.name = "BatchNorm",
                 .types = {"T: floats"},
                 .inputs = {"x: T[...]", "scale: T[c]", "bias: T[c]", "statistic mean: T[c]",
                            "statistic variance: T[c]"},
                 .outputs = {"y: T[...]"},
                 .aliases = {"BatchNormalization"},
                 .doc = "(x - mean) / sqrt(variance + epsilon) * scale + bias, for each channel."});
  float epsilon = 1e-5F;
  std::int64_t axis = 1;
  float momentum = 0.9F;
  bool frozen = false;
  static constexpr auto attrs =
      fields(field("epsilon", &BatchNorm::epsilon, {.min = 0}),
             field("axis", &BatchNorm::axis, {.doc = "The axis of the channels."}),
             field("momentum", &BatchNorm::momentum,
                   {.doc = "In training: the share of the mean and variance that a step keeps."}),
             field("frozen", &BatchNorm::frozen, {.doc = "It works in training as in inference."}));

  static constexpr auto axis_roles = along("axis", AxisRole::opaque);

  /// Tells whoever initialises a network which values the statistics start from.
  Dictionary input_annotations(int input) const;
  void infer(Inference& types) const;
  AnyValue compose(AnyValue x, AnyValue scale, AnyValue bias, AnyValue mean,
                   AnyValue variance) const;
  std::vector<AnyValue> in_training(const std::vector<AnyValue>& inputs,
                                    const TrainingStep& step) const;
};

struct BatchStandardise {
  static constexpr auto sig = signature(
      {.name = "BatchStandardise",
       .types = {"T: floats"},
       .inputs = {"x: T[...]", "scale: T[c]", "bias: T[c]"},
       .outputs = {"y: T[...]", "mean: T[c]", "variance: T[c]"},
       .doc = "BatchNorm as in training, with the mean and (biased) variance of x itself."});
  float epsilon = 1e-5F;
  std::int64_t axis = 1;
  static constexpr auto attrs =
      fields(field("epsilon", &BatchStandardise::epsilon, {.min = 0}),
             field("axis", &BatchStandardise::axis, {.doc = "The axis of the channels."}));

  void infer(Inference& types) const;
  std::vector<AnyValue> compose(AnyValue x, AnyValue scale, AnyValue bias) const;
  /// The gradient is stated so that the backward pass needs no tensor of x's size but x itself.
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Dropout {
  static constexpr auto sig = signature(
      {.name = "Dropout",
       .types = {"T: floats"},
       .inputs = {"x: T[...]"},
       .outputs = {"y: T[...]", "hidden mask: bool[...] // Which elements were kept."},
       .doc =
           "Keeps every element. In training it zeroes a random share, and scales up the rest."});
  float ratio = 0.5F;
  bool always = false;
  static constexpr auto attrs =
      fields(field("ratio", &Dropout::ratio, {.min = 0, .max = 1}),
             field("always", &Dropout::always,
                   {.doc = "It is to drop even without training_mode, which alone supplies random "
                           "numbers. So it is refused there, unless the ratio is 0."}));

  void infer(Inference& types) const { types.same_shape(0, 0); }
  std::vector<AnyValue> compose(AnyValue x) const;
  std::vector<AnyValue> in_training(const std::vector<AnyValue>& inputs,
                                    const TrainingStep& step) const;
};

struct Standardise {
  static constexpr auto sig = signature(
      {.name = "Standardise",
       .types = {"T: floats"},
       .inputs = {"x: T[...]"},
       .outputs = {"y: T[...]", "hidden mean: T", "hidden factor: T"},
       .doc = "(x - mean) factor, where factor is 1 / sqrt(variance + epsilon), along an axis."});
  float epsilon = 1e-5F;
  std::int64_t axis = -1;
  bool flatten = false;
  bool centre = true;
  static constexpr auto attrs =
      fields(field("epsilon", &Standardise::epsilon, {.min = 0}), field("axis", &Standardise::axis),
             field("flatten", &Standardise::flatten, {.doc = "The axes after it count too."}),
             field("centre", &Standardise::centre,
                   {.doc = "Otherwise the mean is taken as 0, as in RMS normalisation."}));

  std::vector<AnyValue> compose(AnyValue x) const;
};

struct GroupNorm {
  static constexpr auto sig = signature(
      {.name = "GroupNorm",
       .types = {"T: floats"},
       .inputs = {"x: T[...]", "scale: T[c] // For each channel, or for each group.", "bias: T[c]"},
       .outputs = {"y: T[...]"},
       .doc = "InstanceNorm in which neighbouring channels share their statistics."});
  float epsilon = 1e-5F;
  std::int64_t groups = 1;
  static constexpr auto attrs = fields(field("epsilon", &GroupNorm::epsilon, {.min = 0}),
                                       field("groups", &GroupNorm::groups, {.min = 1}));

  AnyValue compose(AnyValue x, AnyValue scale, AnyValue bias) const;
};

struct InstanceNorm {
  static constexpr auto sig = signature(
      {.name = "InstanceNorm",
       .types = {"T: floats"},
       .inputs = {"x: T[...]", "scale: T[c]", "bias: T[c]"},
       .outputs = {"y: T[...]"},
       .doc = "BatchNorm with the statistics of each sample's channel, over the axes from 2 on."});
  float epsilon = 1e-5F;
  static constexpr auto attrs = fields(field("epsilon", &InstanceNorm::epsilon, {.min = 0}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x, AnyValue scale, AnyValue bias) const;
};

struct LayerNorm {
  static constexpr auto sig = signature(
      {.name = "LayerNorm",
       .types = {"T: floats"},
       .inputs = {"x: T[...]", "scale?: T[c]", "bias?: T[c]"},
       .outputs = {"y: T[...] reuses x"},
       .doc =
           "Gives x mean 0 and variance 1 along an axis, then scales and shifts each position."});
  float epsilon = 1e-5F;
  std::int64_t axis = -1;
  bool centre = true;
  static constexpr auto attrs =
      fields(field("epsilon", &LayerNorm::epsilon, {.min = 0}), field("axis", &LayerNorm::axis),
             field("centre", &LayerNorm::centre,
                   {.doc = "Otherwise the mean is taken as 0, which is RMS normalisation."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x, AnyValue scale, AnyValue bias) const;
};

struct L2Normalise {
  static constexpr auto sig = signature({.name = "L2Normalise",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T[...]"},
                                         .outputs = {"y: T[...]"},
                                         .doc = "x / sqrt(epsilon + sum of x^2 along an axis)."});
  float epsilon = 0;
  std::int64_t axis = -1;
  bool flatten = false;
  static constexpr auto attrs =
      fields(field("epsilon", &L2Normalise::epsilon, {.min = 0}), field("axis", &L2Normalise::axis),
             field("flatten", &L2Normalise::flatten, {.doc = "The axes after it count too."}));

  AnyValue compose(AnyValue x) const;
};

struct LRN {
  static constexpr auto sig =
      signature({.name = "LRN",
                 .types = {"T: floats"},
                 .inputs = {"x: T[...]"},
                 .outputs = {"y: T[...]"},
                 .doc = "Local response normalisation: x / (bias + alpha m)^beta, where m is the "
                        "mean of x^2 over neighbouring positions of axis 1."});
  std::int64_t size = 1;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float bias = 1;
  static constexpr auto attrs =
      fields(field("size", &LRN::size, {.min = 1, .max = 1 << 12, .doc = "Of the neighbourhood."}),
             field("alpha", &LRN::alpha), field("beta", &LRN::beta), field("bias", &LRN::bias));

  AnyValue compose(AnyValue x) const;
};

struct Softmax {
  static constexpr auto sig = signature({.name = "Softmax",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T[...]"},
                                         .outputs = {"y: T[...] reuses x"},
                                         .doc = "exp(x), scaled to sum to 1 along an axis."});
  std::int64_t axis = -1;
  bool flatten = false;
  bool zero_nan = false;
  static constexpr auto attrs =
      fields(field("axis", &Softmax::axis),
             field("flatten", &Softmax::flatten, {.doc = "The axes after it count too."}),
             field("zero_nan", &Softmax::zero_nan,
                   {.doc = "It gives 0 in place of NaN, as where all of a row is -infinity."}));

  AnyValue compose(AnyValue x) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct LogSoftmax {
  static constexpr auto sig = signature({.name = "LogSoftmax",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T[...]"},
                                         .outputs = {"y: T[...]"},
                                         .doc = "The logarithm of Softmax, without underflow."});
  std::int64_t axis = -1;
  bool flatten = false;
  static constexpr auto attrs =
      fields(field("axis", &LogSoftmax::axis), field("flatten", &LogSoftmax::flatten));

  AnyValue compose(AnyValue x) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Hardmax {
  static constexpr auto sig = signature({.name = "Hardmax",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T[...]"},
                                         .outputs = {"y: T[...]"},
                                         .doc = "1 at the ArgMax along an axis, and 0 elsewhere."});
  std::int64_t axis = -1;
  bool flatten = false;
  static constexpr auto attrs =
      fields(field("axis", &Hardmax::axis), field("flatten", &Hardmax::flatten));

  AnyValue compose(AnyValue x) const;
};

inline constexpr auto normalisation =
    operators<BatchNorm, BatchStandardise, Dropout, Standardise, GroupNorm, InstanceNorm, LayerNorm,
              L2Normalise, LRN, Softmax, LogSoftmax, Hardmax>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::normalisation)&);

}  // namespace tenon
