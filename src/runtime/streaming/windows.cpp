/// Streams the operators that slide a window along the signal. Each loses its padding, and reads
/// the block with its past in front:
///
///     %y = Conv(%x, %w, pads=[2,0], strides=[2])     %longer = History(%past, %x, %position)
///                                                =>  %y = Conv(%longer, %w, strides=[2])

#include <numeric>

#include <tenon/ops/convolution.hpp>
#include <tenon/ops/pooling.hpp>
#include <tenon/ops/shaping.hpp>
#include <tenon/ops/streaming.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/windows/window.hpp"
#include "runtime/streaming/signal.hpp"

namespace tenon::detail {
namespace {

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

Tensor repeated(const Tensor& scalar, const Ints& shape) {
  Tensor whole = Tensor::uninitialised(scalar.dtype(), shape);
  for (std::int64_t at = 0; at < whole.byte_size(); at += scalar.byte_size()) {
    std::copy_n(scalar.data(), scalar.byte_size(), whole.data() + at);
  }
  return whole;
}

/// What `history` gives of x. The steps before the stream hold `lead`, or zeros.
AnyValue with_past(BlockBuilder& block, const Node& node, const Signal& x,
                   const ops::History& history, const std::optional<Tensor>& lead) {
  const std::int64_t past =
      checked_add(checked_multiply(history.taps - 1, history.dilation), history.delay);
  if (past == 0) return x.value;
  Graph& g = block.target;
  Shape room = x.value.shape();
  room[x.axis] = checked_add(past, block.most_steps(x));
  const AnyValue memory =
      g.variable(g.unique_name(Variable{}, node.name + "/past"),
                 repeated(lead.value_or(Tensor(x.value.dtype(), {})), room.sizes()));
  const std::string name = g.unique_name(history, node.name + "/history");
  return g.value({g.add_node(history, {memory, x.value, block.position_of(x)}, name)});
}

/// 0, 1, 2 and so on along the block, shaped to broadcast against it.
AnyValue step_numbers(BlockBuilder& block, const Signal& x) {
  Graph& g = block.target;
  Ints shape = Ints::filled(x.value.shape().rank(), 1);
  shape[x.axis] = block.most_steps(x);
  const AnyValue all = counting(g, shape);
  if (!block.options.is_open) return all;
  const Op first = Op(ops::Slice{.starts = {0}, .axes = {x.axis}}).deferring("ends");
  return g.value({g.add_node(first, {all, g.add(ops::ShapeOf{x.axis, x.axis + 1}, x.value)})});
}

/// x, with `fill` in the stream's first steps if those hold nothing of it.
Signal with_filled_start(BlockBuilder& block, Signal x, const Tensor& fill) {
  if (x.shift >= 0) return x;
  const auto filled = [first = -x.shift](Traced value, Traced other, Traced start, Traced step) {
    return math::where(start + step < first, other, value);
  };
  x.value = formula(filled, x.value, block.target.constant(fill), block.position_of(x),
                    step_numbers(block, x));
  return x;
}

/// With the axis padded, output `i` reads its positions `i * stride + tap * dilation`.
struct StridedReach {
  Reach reach;
  std::int64_t stride = 1;
};

/// A `Reach` has no stride, so this asks for that of the same window with a stride of 1.
template <class D>
std::optional<StridedReach> strided_reach(const Node& node, const Ports& ports, const Signal& x) {
  const D* op = node.op.as<D>();
  if (op == nullptr) return std::nullopt;
  const int i = x.axis - spatial_axis(op->channels, 0);
  if (i < 0 || i >= op->strides.size() || op->strides[i] == 1) return std::nullopt;
  const std::int64_t stride = op->strides[i];
  D dense = *op;
  dense.strides[i] = 1;
  const std::optional<Reach> dense_reach = node.op.record().reach(&dense, ports, x.axis);
  if (!dense_reach) return std::nullopt;
  Reach reach = *dense_reach;
  const std::int64_t span = checked_multiply(reach.taps - 1, reach.dilation);

  if (op->auto_pad != ops::AutoPad::none) {
    // The padding follows from how many steps the whole signal has in its last stride.
    const std::int64_t odd = x.shift + x.tail - 1;
    const std::int64_t in_last = odd - floor_quotient(odd, stride) * stride + 1;
    const std::int64_t total = std::max<std::int64_t>(span + 1 - in_last, 0);
    reach.before = op->auto_pad == ops::AutoPad::same_upper ? total / 2 : total - total / 2;
    reach.after = total - reach.before;
  } else if constexpr (requires { op->ceil_mode; }) {
    // Rounding up adds a window that hangs over the end, unless it would start there.
    if (op->ceil_mode) {
      reach.after = std::max(reach.after - 1, std::min(reach.after + stride - 1, span));
    }
  }
  const std::vector<std::int64_t> strides(op->strides.begin(), op->strides.end());
  reach.unpadded = [unpadded = std::move(reach.unpadded), strides](std::int64_t dilation) {
    return unpadded(dilation).with("strides", strides);
  };
  return StridedReach{std::move(reach), stride};
}

std::optional<StridedReach> reach_along(const Node& node, const Ports& ports, const Signal& x) {
  const auto hook = node.op.record().reach;
  if (hook == nullptr || node.op.deferred_count() > 0) return std::nullopt;
  if (std::optional<Reach> reach = hook(node.op.descriptor(), ports, x.axis)) {
    return StridedReach{*std::move(reach)};
  }
  for (const auto ask :
       {strided_reach<ops::Conv>, strided_reach<ops::MaxPool>, strided_reach<ops::AveragePool>}) {
    if (std::optional<StridedReach> found = ask(node, ports, x)) return found;
  }
  return std::nullopt;
}

std::optional<Tensor> fill_of(const Reach& reach, const Signals& inputs) {
  if (reach.fill_input) {
    const auto* given = inputs.at(*reach.fill_input).value.node().op.as<Constant>();
    return given != nullptr ? std::optional(given->value) : std::nullopt;
  }
  if (!reach.fill) return std::nullopt;
  return Tensor::full(inputs[0].value.dtype(), {}, *reach.fill);
}

Signal slid(BlockBuilder& block, const Node& node, const Signals& inputs,
            const StridedReach& window) {
  const auto& [reach, stride] = window;
  Signal x = inputs[0];
  if (x.rate % stride != 0) throw FrameTooShort{stride / std::gcd(x.rate, stride)};
  const std::optional<Tensor> fill = fill_of(reach, inputs);
  if (reach.before > 0) {
    if (!fill) fail("it pads with what a stream cannot know");
    x = with_filled_start(block, x, *fill);
  }
  // What the padded input holds before the stream begins, if that is one value.
  std::optional<Tensor> lead = x.shift > 0 ? x.lead : fill;
  if (reach.before > 0 && lead != fill) lead.reset();

  // The first window ends at step `last` of the stream. It and all later ones end `phase` steps
  // into a stride. Dropping the last outputs is the same as waiting for them.
  const std::int64_t span = checked_multiply(reach.taps - 1, reach.dilation);
  const std::int64_t last = span - reach.before - x.shift;
  const std::int64_t phase = last - floor_quotient(last, stride) * stride;
  const std::int64_t beyond = -floor_quotient(phase - x.tail - reach.after, stride);
  const std::int64_t delay = std::max<std::int64_t>(-beyond, 0);
  const std::int64_t lag = checked_add(checked_multiply(delay, stride), stride - 1 - phase);
  require(lead || x.shift + reach.before <= 0 || (span <= phase && delay == 0),
          "it reads what precedes the signal");

  Signal y = x;
  y.rate = x.rate / stride;
  y.shift = -floor_quotient(last, stride) - delay;
  y.tail = beyond + delay;
  if (x.tail == 0) y.complaint = concat(node, ": it reads ahead, so the model is not causal");
  const bool only_moves =
      !reach.unpadded || node.op.is<ops::Slice>() || (node.op.is<ops::Pad>() && lead == fill);
  y.lead = only_moves ? lead : std::nullopt;

  std::vector<AnyValue> arguments = values_of(inputs);
  std::int64_t dilation = reach.dilation;
  if (stride == 1) {
    // The window's dilation must not depend on the length of an open block.
    dilation = std::min(dilation, block.most_steps(x));
    arguments[0] = with_past(
        block, node, x,
        {x.axis, reach.taps, reach.dilation, lag, block.options.is_open ? dilation : 0}, lead);
  } else {
    // The windows fit exactly. If they are shorter than the stride, the first starts within the
    // block.
    const std::int64_t overlap = span + 1 - stride;
    const std::int64_t past = std::max<std::int64_t>(overlap, 0);
    arguments[0] = with_past(block, node, x, {x.axis, past + 1, 1, lag}, lead);
    constexpr std::int64_t end = std::numeric_limits<std::int64_t>::max();
    if (overlap < 0)
      arguments[0] = block.target.add(ops::Slice{{-overlap}, {end}, {x.axis}}, arguments[0]);
  }
  y.value = reach.unpadded ? block.add(node, reach.unpadded(dilation), arguments)[0] : arguments[0];
  return y;
}

/// From the first position that a step of x reaches along spatial axis `i`, to the last.
std::int64_t span_of(const ops::ConvTranspose& op, const Shape& weights, int i) {
  return checked_multiply(weights[spatial_axis(op.channels, i)].size() - 1, op.dilations[i]);
}

/// The same operator, with a number for each axis in each of its lists, and no automatic padding.
ops::ConvTranspose spelled_out(ops::ConvTranspose op, const Shape& weights) {
  const int axes = weights.rank() - 2;
  if (op.strides.empty()) op.strides = Ints::filled(axes, 1);
  if (op.dilations.empty()) op.dilations = Ints::filled(axes, 1);
  if (op.output_padding.empty()) op.output_padding = Ints::filled(axes, 0);
  if (op.pads.empty()) op.pads = Ints::filled(2 * axes, 0);
  for (int i = 0; i < axes && op.auto_pad != ops::AutoPad::none; ++i) {
    const std::int64_t excess = span_of(op, weights, i) + 1 + op.output_padding[i] - op.strides[i];
    const std::int64_t cut = std::max<std::int64_t>(excess, 0);
    op.pads[i] = op.auto_pad == ops::AutoPad::same_upper ? cut / 2 : cut - cut / 2;
    op.pads[axes + i] = cut - op.pads[i];
    op.output_padding[i] += cut - excess;
  }
  op.auto_pad = ops::AutoPad::none;
  return op;
}

/// Each step of a transposed convolution's input completes `stride` steps of its output. The
/// earlier steps that reach those are taken again, which is simpler than keeping partial sums.
std::optional<Signal> spread(BlockBuilder& block, const Node& node, const Signals& inputs,
                             const ops::ConvTranspose& given) {
  const Shape weights = inputs[1].value.shape();
  const int axes = weights.rank() - 2;
  const int i = inputs[0].axis - spatial_axis(given.channels, 0);
  if (i < 0 || i >= axes || !given.sizes.empty()) return std::nullopt;
  ops::ConvTranspose op = spelled_out(given, weights);
  const std::int64_t stride = op.strides[i];
  const std::int64_t span = span_of(op, weights, i);
  const std::int64_t past = span / stride;

  Signal x = inputs[0];
  const Tensor zero(x.value.dtype(), {});
  if (past > 0) {
    require(x.shift <= 0 || x.lead == zero, "it reads what precedes the signal");
    x = with_filled_start(block, x, zero);
  }
  const std::int64_t overhang = span + 1 - stride;
  const std::int64_t beyond =
      checked_multiply(x.tail, stride) + overhang + op.output_padding[i] - op.pads[axes + i];
  const std::int64_t delay = std::max<std::int64_t>(-beyond, 0);
  Signal y{.axis = x.axis,
           .rate = checked_multiply(x.rate, stride),
           .shift = checked_multiply(x.shift, stride) - op.pads[i],
           .tail = beyond + delay,
           .complaint = x.complaint};
  if (x.tail == 0) {
    y.complaint =
        concat(node, ": its output goes on after its input has ended, and a causal model ",
               "would crop that");
  }
  require(delay == 0 || y.shift <= 0, "it reads what precedes the signal");

  op.pads[i] = past * stride;
  op.pads[axes + i] = std::max<std::int64_t>(overhang, 0);
  op.output_padding[i] = std::max<std::int64_t>(-overhang, 0);
  std::vector<AnyValue> arguments = values_of(inputs);
  arguments[0] = with_past(block, node, x, {x.axis, past + 1}, zero);
  // Taking the node's record keeps the operator out of programs that do not have it already.
  y.value = block.add(node, Op(node.op.record(), &op), arguments)[0];
  y.value = with_past(block, node, y, {.axis = y.axis, .delay = delay}, std::nullopt);
  y.shift -= delay;
  return y;
}

}  // namespace

std::optional<Signal> stream_window(BlockBuilder& block, const Node& node, const Ports& ports,
                                    const Signals& inputs) {
  if (const auto* op = node.op.as<ops::ConvTranspose>()) return spread(block, node, inputs, *op);
  const std::optional<StridedReach> window = reach_along(node, ports, inputs[0]);
  return window ? std::optional(slid(block, node, inputs, *window)) : std::nullopt;
}

}  // namespace tenon::detail
