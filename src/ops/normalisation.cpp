#include <tenon/ops/normalisation.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/ops/structural.hpp>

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

/// What both softmaxes start from.
struct Exponentials {
  AnyValue shifted;
  AnyValue powers;
  AnyValue total;

  Exponentials(AnyValue x, std::int64_t axis, bool flatten) {
    Graph& g = x.graph();
    const int first = x.shape().axis(axis);
    const int rank = x.shape().rank();
    const Ints axes = detail::iota(rank).slice(first, flatten ? rank : first + 1);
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

void BatchNorm::infer(Inference& types) const {
  Shape x = types.input(0);
  for (int i = 1; i < types.input_count(); ++i) types.refine_input(i, {x[axis]});
  x[axis] = types.input(1)[0];
  types.refine_input(0, x);
  types.refine_output(0, x);
}

AnyValue BatchNorm::compose(AnyValue x, AnyValue scale, AnyValue bias, AnyValue mean,
                            AnyValue variance) const {
  Graph& g = x.graph();
  const int from_channels = x.shape().rank() - x.shape().axis(axis);
  const Unsqueeze per_channel{detail::iota(from_channels).slice(1, from_channels)};
  // As a scale and a shift, which fold into a convolution or fuse with their neighbours.
  const AnyValue spread = g.add(Sqrt{}, widened(variance) + epsilon);
  const AnyValue factor = widened(scale) / spread;
  const AnyValue offset = widened(mean) * factor;
  const AnyValue shift = g.add(per_channel, widened(bias) - offset);
  const AnyValue stretch = g.add(per_channel, factor);
  return cast(widened(x) * stretch + shift, x.dtype());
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
