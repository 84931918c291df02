#include <tenon/ops/logic.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/ops/shaping.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/reductions/per_channel.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::normalisation)&);

namespace ops {
namespace {

using detail::cast;
using detail::formula;
using detail::widened;

/// `axis`, and with `flatten` all that follow it.
Ints axes_from(AnyValue x, std::int64_t axis, bool flatten) {
  const int first = x.shape().axis(axis);
  const int rank = x.shape().rank();
  return detail::iota(rank).slice(first, flatten ? rank : first + 1);
}

Ints axes_other_than(const AnyValue& x, std::int64_t axis) {
  const Ints all = detail::iota(x.shape().rank());
  const int own = x.shape().axis(axis);
  require(all.size() > 1, "x must have an axis beside the channels");
  return all.slice(0, own) + all.slice(own + 1, all.size());
}

/// `op` of x, scaled and shifted along `channels`.
AnyValue standardised(const Standardise& op, AnyValue x, AnyValue scale, AnyValue bias,
                      std::int64_t channels) {
  AnyValue y = x.graph().add(op, x);
  if (scale) y = y * detail::per_channel(scale, x, channels);
  return bias ? AnyValue(y + detail::per_channel(bias, x, channels)) : y;
}

/// What both softmaxes start from.
struct Exponentials {
  AnyValue shifted;
  AnyValue powers;
  AnyValue total;

  Exponentials(AnyValue x, std::int64_t axis, bool flatten) {
    Graph& g = x.graph();
    const Ints axes = axes_from(x, axis, flatten);
    shifted = x - g.add(ReduceMax{axes}, x);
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
  if (always && ratio > 0)
    throw Unsupported(
        "Dropout with a ratio above 0 is only for graphs that go through `training_mode`");
  Graph& g = x.graph();
  // Shaped by x, whose sizes need not be known yet.
  return {x, g.add(Or{}, cast(x, DType::boolean), g.constant(Tensor::scalar(true)))};
}

void BatchNorm::infer(Inference& types) const { detail::infer_per_channel(types, axis); }

AnyValue BatchNorm::compose(AnyValue x, AnyValue scale, AnyValue bias, AnyValue mean,
                            AnyValue variance) const {
  Graph& g = x.graph();
  // As a scale and a shift, which fold into a convolution or fuse with their neighbours.
  const AnyValue factor = scale / g.add(Sqrt{}, variance + epsilon);
  const AnyValue shift = detail::per_channel(bias - mean * factor, x, axis);
  return x * detail::per_channel(factor, x, axis) + shift;
}

std::vector<AnyValue> BatchNorm::in_training(const std::vector<AnyValue>& inputs,
                                             const TrainingStep& /*step*/) const {
  Graph& g = inputs[0].graph();
  if (frozen) return g.values(g.add_node(*this, inputs));
  const std::vector<AnyValue> results =
      g.values(g.add_node(BatchStandardise{epsilon, axis}, {inputs[0], inputs[1], inputs[2]}));
  const auto blend = [&](auto old, auto now) { return momentum * old + (1 - momentum) * now; };
  for (const int i : {1, 2}) {
    AnyValue running = inputs[2 + i];
    while (running.node().op.is<Cast>() || running.node().op.is<Identity>() ||
           detail::is_implicit_cast(g, running.node())) {
      running = g.value(running.node().inputs[0]);
    }
    if (running.node().op.is<Variable>())
      g.add(Assign{}, running, formula(blend, running, results[i]));
  }
  return {results[0]};
}

void BatchStandardise::infer(Inference& types) const {
  for (const int i : {1, 2}) types.refine_output(i, {types.input(0)[axis]});
  detail::infer_per_channel(types, axis);
}

std::vector<AnyValue> BatchStandardise::compose(AnyValue x, AnyValue scale, AnyValue bias) const {
  Graph& g = x.graph();
  const ReduceMean over_samples{axes_other_than(x, axis), false};
  const AnyValue mean = g.add(over_samples, x);
  const AnyValue centre = detail::per_channel(mean, x, axis);
  const AnyValue centred = x - centre;
  const AnyValue variance = g.add(over_samples, centred * centred);
  const AnyValue factor = detail::per_channel(scale / g.add(Sqrt{}, variance + epsilon), x, axis);
  // It centres x before scaling it, so that a constant channel gives exactly its bias. Doing that
  // again is cheaper than storing `centred`.
  const auto y = [](auto x, auto centre, auto factor, auto bias) {
    return (x - centre) * factor + bias;
  };
  return {formula(y, x, centre, factor, detail::per_channel(bias, x, axis)), mean, variance};
}

std::vector<AnyValue> BatchStandardise::gradient(const Backward& node) const {
  Graph& g = node.graph();
  const AnyValue x = node.input();
  const ReduceSum over_samples{axes_other_than(x, axis), false};
  const auto spread = [&](const AnyValue& each) { return detail::per_channel(each, x, axis); };
  double n = 1;
  for (const std::int64_t each : over_samples.axes)
    n *= static_cast<double>(x.shape()[each].size());

  const AnyValue dy = widened(node.gradient());
  const AnyValue mean = spread(node.output(1));
  const AnyValue inverse =
      formula([&](auto v) { return 1 / math::sqrt(v + epsilon); }, widened(node.output(2)));
  const AnyValue dbias = g.add(over_samples, dy);
  const AnyValue products =
      formula([](auto dy, auto x, auto m) { return dy * (x - m); }, dy, x, mean);
  const AnyValue dscale = g.add(over_samples, products) * inverse;

  // dx = factor dy + slope (x - mean) + shift, with all three by channel.
  const AnyValue factor = widened(node.input(1)) * inverse;
  const auto slope = [&](auto f, auto ds, auto i, auto dv) { return (2 * dv - f * ds * i) / n; };
  const auto shift = [&](auto f, auto db, auto dmean) { return (dmean - f * db) / n; };
  const std::array parts{spread(factor),
                         spread(formula(slope, factor, dscale, inverse, node.gradient(2))),
                         spread(formula(shift, factor, dbias, node.gradient(1)))};
  const auto dx = [](auto dy, auto x, auto m, auto factor, auto slope, auto shift) {
    return factor * dy + slope * (x - m) + shift;
  };
  return {formula(dx, dy, x, mean, parts[0], parts[1], parts[2]), dscale, dbias};
}

std::vector<AnyValue> Dropout::in_training(const std::vector<AnyValue>& inputs,
                                           const TrainingStep& step) const {
  const AnyValue& x = inputs[0];
  Graph& g = x.graph();
  const AnyValue count = step.count();
  const Op uniform = Op(RandomUniform{.seed = step.seed}).deferring("shape");
  const AnyValue draw = x.shape().is_static()
                            ? g.add(RandomUniform{x.shape().sizes(), step.seed}, count)
                            : g.value({g.add_node(uniform, {count, g.add(ShapeOf{}, x)})});
  g.refine(draw.entry(), {{}, x.shape()});
  const AnyValue mask = draw >= ratio;
  const double scale = ratio < 1 ? 1 / (1 - static_cast<double>(ratio)) : 0;
  return {formula([&](auto x, auto kept) { return math::where(kept, x * scale, 0); }, x, mask),
          mask};
}

std::vector<AnyValue> Standardise::compose(AnyValue x) const {
  Graph& g = x.graph();
  const ReduceMean average{axes_from(x, axis, flatten)};
  AnyValue mean = centre ? g.add(average, x) : AnyValue();
  const AnyValue centred = centre ? x - mean : x;
  const AnyValue factor = 1 / g.add(Sqrt{}, g.add(average, centred * centred) + epsilon);
  // Zeros, in a shape that need not be known.
  if (!centre) mean = cast(g.add(Less{}, factor, factor), x.dtype());
  return {centred * factor, mean, factor};
}

AnyValue GroupNorm::compose(AnyValue x, AnyValue scale, AnyValue bias) const {
  Graph& g = x.graph();
  const std::int64_t channels = x.shape()[1].size();
  const std::int64_t scales = scale.shape()[0].size();
  require(channels % groups == 0, channels, " channels cannot be split into ", groups, " groups");
  require(scales == channels || scales == groups,
          "it needs a scale for each channel or group, got ", scales);
  const Shape shape = x.shape();
  const Shape grouped{shape[0], groups, channels / groups, shape.slice(2, shape.rank()).volume()};
  const auto by_group = [&](const AnyValue& each) {
    return detail::reshape(each, {groups, scales / groups, 1});
  };
  const AnyValue unit = g.add(Standardise{epsilon, 2, true}, detail::reshape(x, grouped));
  const AnyValue scaled = unit * by_group(scale);
  return detail::reshape(scaled + by_group(bias), shape);
}

void InstanceNorm::infer(Inference& types) const { detail::infer_per_channel(types, 1); }

AnyValue InstanceNorm::compose(AnyValue x, AnyValue scale, AnyValue bias) const {
  return standardised({epsilon, 2, true}, x, scale, bias, 1);
}

void LayerNorm::infer(Inference& types) const { detail::infer_per_channel(types, axis); }

AnyValue LayerNorm::compose(AnyValue x, AnyValue scale, AnyValue bias) const {
  return standardised({epsilon, axis, false, centre}, x, scale, bias, axis);
}

AnyValue L2Normalise::compose(AnyValue x) const {
  Graph& g = x.graph();
  const AnyValue total = g.add(ReduceSum{axes_from(x, axis, flatten)}, x * x);
  return x / g.add(Sqrt{}, total + epsilon);
}

AnyValue LRN::compose(AnyValue x) const {
  Graph& g = x.graph();
  const std::int64_t channels = x.shape()[1].size();
  const std::int64_t before = std::min((size - 1) / 2, channels);
  const std::int64_t after = std::min(size / 2, channels);
  const AnyValue squares = g.add(Pad{{before, after}, {1}}, x * x);
  AnyValue total;
  for (std::int64_t first = 0; first <= before + after; ++first) {
    const AnyValue neighbours = g.add(Slice{{first}, {first + channels}, {1}}, squares);
    total = total ? total + neighbours : neighbours;
  }
  const AnyValue base = total * (alpha / static_cast<double>(size)) + bias;
  return x * g.add(Pow{}, base, detail::as_value(-beta, base));
}

AnyValue Softmax::compose(AnyValue x) const {
  const Exponentials e(x, axis, flatten);
  const AnyValue y = e.powers / e.total;
  if (!zero_nan) return y;
  // As PyTorch spells it, which `raise_operators` knows.
  const detail::Traced test = detail::is_nan(detail::Traced::input(0, y.dtype()));
  const AnyValue is_nan = detail::add_formula(x.graph(), DType::boolean, test, {&y, 1});
  return x.graph().add(Where{}, is_nan, detail::as_value(0, y), y);
}

AnyValue LogSoftmax::compose(AnyValue x) const {
  const Exponentials e(x, axis, flatten);
  return e.shifted - x.graph().add(Log{}, e.total);
}

AnyValue Hardmax::compose(AnyValue x) const {
  Graph& g = x.graph();
  const Shape shape = x.shape();
  const Ints axes = axes_from(x, axis, flatten);
  if (shape.volume() == 0) return x;
  const AnyValue rows = detail::reshape(x, x.shape().merged({axes[0], axes.back() + 1}));
  const AnyValue positions = detail::counting(g, {rows.shape()[1], 1});
  const AnyValue is_first = g.add(Equal{}, g.add(ArgMax{1}, rows), positions);
  return detail::reshape(cast(is_first, x.dtype()), shape);
}

std::vector<AnyValue> Softmax::gradient(const Backward& node) const {
  const AnyValue y = widened(node.output());
  const AnyValue products = y * widened(node.gradient());
  return {products - y * node.graph().add(ReduceSum{axes_from(y, axis, flatten)}, products)};
}

std::vector<AnyValue> LogSoftmax::gradient(const Backward& node) const {
  const AnyValue dy = widened(node.gradient());
  const AnyValue total = node.graph().add(ReduceSum{axes_from(dy, axis, flatten)}, dy);
  const auto dx = [](auto dy, auto y, auto total) { return dy - math::exp(y) * total; };
  return {formula(dx, dy, node.output(), total)};
}

}  // namespace ops
}  // namespace tenon
