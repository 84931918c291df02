/// The ONNX operators that reduce axes, and the losses.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"
#include "op/attributes.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// A reduction over `axes` that does nothing if the list turns out to be empty. To `op` an empty
/// list means every axis, so x gets a new first axis of size 1, which is always listed.
AnyValue reduced_or_kept(NodeImport& node, const Op& op, const AnyValue& x, const AnyValue& axes) {
  const AnyValue first = node.graph().constant(Tensor(axes.dtype(), {1}));
  const AnyValue moved = formula([](auto a) { return math::where(a < 0, a, a + 1); }, axes);
  const AnyValue listed = node.apply(Concat{}, {first, node.apply(Reshape{{-1}}, {moved})});
  const AnyValue y = node.emit(op.deferring("axes"), {node.apply(Unsqueeze{{0}}, {x}), listed})[0];
  return std::get<bool>(op.attribute("keep_dims")) ? node.apply(Squeeze{{0}}, {y}) : y;
}

/// `x`, reduced over the node's axes.
template <class D>
AnyValue reduced(NodeImport& node, const AnyValue& x, bool always_keep_dims = false) {
  const D op{.keep_dims = node.get("keepdims", true) || always_keep_dims};
  if (node.get("noop_with_empty_axes", false)) {
    const AnyValue axes = node.optional_input(1);
    if (axes && !axes.shape().is_static()) return reduced_or_kept(node, op, x, axes);
    if (!axes || axes.shape().element_count() == 0) return node.emit(Identity{}, {x})[0];
  }
  return node.emit(op, {x}, {attribute_or_input("axes", 1)})[0];
}

template <class D>
Mapping plain() {
  return {D::sig.name, [](NodeImport& node) { return Values{reduced<D>(node, node.input(0))}; }};
}

/// As a type in which roots and logarithms can be taken.
AnyValue as_real(const AnyValue& x) {
  return is_float(x.dtype()) ? widened(x) : cast(x, DType::f64);
}

AnyValue squared(const AnyValue& x) { return x * x; }

Values reduce_l1(NodeImport& node) {
  return {reduced<ReduceSum>(node, node.apply(Abs{}, {node.input(0)}))};
}

Values reduce_sum_square(NodeImport& node) {
  const AnyValue x = node.input(0);
  return {cast(reduced<ReduceSum>(node, squared(is_float(x.dtype()) ? widened(x) : x)), x.dtype())};
}

Values reduce_l2(NodeImport& node) {
  const AnyValue x = node.input(0);
  return {cast(node.apply(Sqrt{}, {reduced<ReduceSum>(node, squared(as_real(x)))}), x.dtype())};
}

Values reduce_log_sum(NodeImport& node) {
  const AnyValue x = node.input(0);
  return {cast(node.apply(Log{}, {reduced<ReduceSum>(node, as_real(x))}), x.dtype())};
}

Values reduce_log_sum_exp(NodeImport& node) {
  const AnyValue x = as_real(node.input(0));
  // Any finite shift gives the same result, and the largest element prevents overflow.
  const auto shift = [&](bool keep_dims) {
    const AnyValue peak = node.apply(StopGradient{}, {reduced<ReduceMax>(node, x, keep_dims)});
    return formula(
        [](auto p) {
          return math::where(math::abs(p) < std::numeric_limits<double>::infinity(), p, 0);
        },
        peak);
  };
  const AnyValue total = reduced<ReduceSum>(node, node.apply(Exp{}, {x - shift(true)}));
  const AnyValue shifted = node.apply(Log{}, {total});
  return {cast(shifted + shift(false), node.input(0).dtype())};
}

template <class D>
Values position(NodeImport& node) {
  return node.emit(D{}, node.inputs(1),
                   {{"axis"}, {"keep_dims", "keepdims"}, {"last", "select_last_index"}});
}

/// The loss for log-probabilities whose classes are along axis 1.
AnyValue likelihood_loss(NodeImport& node, const AnyValue& logarithms) {
  Graph& g = node.graph();
  const AnyValue labels = node.input(1);
  const bool ignores = node.find("ignore_index").has_value();
  const auto ignored = node.get<std::int64_t>("ignore_index", 0);
  const auto if_counted = [&](const AnyValue& x) {
    const auto body = [&](auto x, auto label) { return math::where(label == ignored, 0, x); };
    return ignores ? formula(body, x, labels) : x;
  };
  // An ignored label need not be a class.
  const AnyValue classes = if_counted(labels);
  const AnyValue picked = widened(g.add(Pick{}, g.add(SwapAxes{}, logarithms), classes));
  const AnyValue by_class = node.optional_input(2);
  const AnyValue weights = by_class ? widened(g.add(Gather{}, by_class, classes))
                                    : cast(g.add(Equal{}, labels, labels), picked.dtype());
  const AnyValue losses = if_counted(-(picked * weights));

  const auto reduction = node.get<std::string>("reduction", "mean");
  if (reduction == "none") return losses;
  const AnyValue total = g.add(ReduceSum{.keep_dims = false}, losses);
  if (reduction == "sum") return total;
  require(reduction == "mean", "reduction cannot be ", in_quotes(reduction));
  return total / g.add(ReduceSum{.keep_dims = false}, if_counted(weights));
}

Values negative_log_likelihood(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  return {cast(likelihood_loss(node, node.input(0)), node.input(0).dtype())};
}

Values softmax_cross_entropy(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const AnyValue logits = node.input(0);
  const AnyValue logarithms = node.graph().add(LogSoftmax{1}, widened(logits));
  return {cast(likelihood_loss(node, logarithms), logits.dtype()),
          cast(logarithms, logits.dtype())};
}

}  // namespace

std::vector<Mapping> reduction() {
  return {plain<ReduceSum>(),
          plain<ReduceMean>(),
          plain<ReduceProd>(),
          plain<ReduceMin>(),
          plain<ReduceMax>(),
          {"ReduceL1", reduce_l1},
          {"ReduceL2", reduce_l2},
          {"ReduceSumSquare", reduce_sum_square},
          {"ReduceLogSum", reduce_log_sum},
          {"ReduceLogSumExp", reduce_log_sum_exp},
          {"ArgMin", position<ArgMin>},
          {"ArgMax", position<ArgMax>}};
}

std::vector<Mapping> loss() {
  return {{"NegativeLogLikelihoodLoss", negative_log_likelihood, 12},
          {"SoftmaxCrossEntropyLoss", softmax_cross_entropy, 12}};
}

}  // namespace tenon::detail::onnx
