#include <tenon/ops/movement.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/ops/structural.hpp>

#include "ops/per_channel.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::normalisation)&);

namespace ops {
namespace {

AnyValue cast(AnyValue x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return x.graph().value({x.graph().add_node(Op(Cast{}).with_types({dtype}), {x})});
}

/// Half types would lose too much between the steps of a composition.
AnyValue widened(AnyValue x) { return cast(x, detail::compute_type(x.dtype())); }

/// `axis`, and with `flatten` all that follow it.
Ints axes_from(AnyValue x, std::int64_t axis, bool flatten) {
  const int first = x.shape().axis(axis);
  const int rank = x.shape().rank();
  return detail::iota(rank).slice(first, flatten ? rank : first + 1);
}

/// x with mean 0 and variance 1 over `axes`, then scaled and shifted along `channels`.
AnyValue standardised(AnyValue x, const Ints& axes, float epsilon, AnyValue scale, AnyValue bias,
                      std::int64_t channels) {
  Graph& g = x.graph();
  const AnyValue wide = widened(x);
  const AnyValue centred = wide - g.add(ReduceMean{axes}, wide);
  const AnyValue unit =
      centred / g.add(Sqrt{}, g.add(ReduceMean{axes}, centred * centred) + epsilon);
  const AnyValue scaled = unit * detail::per_channel(widened(scale), x, channels);
  return cast(scaled + detail::per_channel(widened(bias), x, channels), x.dtype());
}

/// What both softmaxes start from.
struct Exponentials {
  AnyValue shifted;
  AnyValue powers;
  AnyValue total;

  Exponentials(AnyValue x, std::int64_t axis, bool flatten) {
    Graph& g = x.graph();
    const Ints axes = axes_from(x, axis, flatten);
    const AnyValue wide = widened(x);
    shifted = wide - g.add(ReduceMax{axes}, wide);
    powers = g.add(Exp{}, shifted);
    total = g.add(ReduceSum{axes}, powers);
  }
};

}  // namespace

Dictionary BatchNorm::input_annotations(int input) const {
  if (input < 3) return {};
  return {{"__init__", input == 3 ? "zero" : "one"}};
}

std::vector<AnyValue> Dropout::compose(AnyValue x) const {
  Graph& g = x.graph();
  // Shaped by x, whose sizes need not be known yet.
  return {x, g.add(Or{}, cast(x, DType::boolean), g.constant(Tensor::scalar(true)))};
}

void BatchNorm::infer(Inference& types) const { detail::infer_per_channel(types, axis); }

AnyValue BatchNorm::compose(AnyValue x, AnyValue scale, AnyValue bias, AnyValue mean,
                            AnyValue variance) const {
  Graph& g = x.graph();
  // As a scale and a shift, which fold into a convolution or fuse with their neighbours.
  const AnyValue spread = g.add(Sqrt{}, widened(variance) + epsilon);
  const AnyValue factor = widened(scale) / spread;
  const AnyValue offset = widened(mean) * factor;
  const AnyValue shift = detail::per_channel(widened(bias) - offset, x, axis);
  const AnyValue stretch = detail::per_channel(factor, x, axis);
  return cast(widened(x) * stretch + shift, x.dtype());
}

void InstanceNorm::infer(Inference& types) const { detail::infer_per_channel(types, 1); }

AnyValue InstanceNorm::compose(AnyValue x, AnyValue scale, AnyValue bias) const {
  return standardised(x, axes_from(x, 2, true), epsilon, scale, bias, 1);
}

void LayerNorm::infer(Inference& types) const { detail::infer_per_channel(types, axis); }

AnyValue LayerNorm::compose(AnyValue x, AnyValue scale, AnyValue bias) const {
  return standardised(x, {axis}, epsilon, scale, bias, axis);
}

AnyValue L2Normalise::compose(AnyValue x) const {
  Graph& g = x.graph();
  const AnyValue wide = widened(x);
  const AnyValue total = g.add(ReduceSum{axes_from(x, axis, flatten)}, wide * wide);
  return cast(wide / g.add(Sqrt{}, total + epsilon), x.dtype());
}

AnyValue LRN::compose(AnyValue x) const {
  Graph& g = x.graph();
  const std::int64_t channels = x.shape()[1].size();
  const AnyValue wide = widened(x);
  const AnyValue squares = g.add(Pad{{(size - 1) / 2, size / 2}, {1}}, wide * wide);
  AnyValue total;
  for (std::int64_t first = 0; first < size; ++first) {
    const AnyValue neighbours = g.add(Slice{{first}, {first + channels}, {1}}, squares);
    total = total ? total + neighbours : neighbours;
  }
  const AnyValue base = total * (alpha / static_cast<double>(size)) + bias;
  return cast(wide * g.add(Pow{}, base, detail::as_value(-beta, base)), x.dtype());
}

AnyValue Softmax::compose(AnyValue x) const {
  const Exponentials e(x, axis, flatten);
  return cast(e.powers / e.total, x.dtype());
}

AnyValue LogSoftmax::compose(AnyValue x) const {
  const Exponentials e(x, axis, flatten);
  return cast(e.shifted - x.graph().add(Log{}, e.total), x.dtype());
}

}  // namespace ops
}  // namespace tenon
