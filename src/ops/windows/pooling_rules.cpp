/// The gradient of max pooling only routes values, so some of what follows it can be done before
/// it, on a fraction of the elements.

#include <algorithm>
#include <map>

#include <tenon/graph/rule.hpp>
#include <tenon/ops/pooling.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/ops/structural.hpp>

#include "op/term.hpp"
#include "ops/windows/window.hpp"

namespace tenon::ops {
namespace {

using detail::Primitive;
using detail::Term;

/// Of a term on one input of its formula. A `finite` one does not depend on it, and is never NaN or
/// infinite. Only such a factor keeps the zeros of a `linear` one.
enum class Dependence : std::uint8_t { finite, none, linear, other };

constexpr double largest_f16 = 65504;

class Linearity {
 public:
  explicit Linearity(int input) : input_(input) {}

  Dependence of(const Term& term) {
    if (const auto found = known_.find(&term); found != known_.end()) return found->second;
    const Dependence result = derive(term);
    return known_[&term] = result;
  }

 private:
  Dependence derive(const Term& term) {
    using enum Dependence;
    if (term.primitive == Primitive::load) return term.input == input_ ? linear : none;
    const auto is_free = [&](const auto& argument) { return of(*argument) <= none; };
    const auto is_finite = [&](const auto& argument) { return of(*argument) == finite; };
    const auto is_linear = [&](const auto& argument) {
      return argument->is_literal(0) || of(*argument) == linear;
    };
    const auto& [a, b, c] = term.arguments;
    if (term.primitive == Primitive::literal) {
      const auto fits = [](auto held) {
        return std::abs(static_cast<double>(held)) <= largest_f16;
      };
      return std::visit(fits, term.value) ? finite : none;
    }
    if (std::ranges::all_of(term.operands(), is_free)) {
      const bool chooses = term.primitive == Primitive::where && is_finite(b) && is_finite(c);
      const bool converts = term.primitive == Primitive::cast && is_finite(a);
      return chooses || converts || detail::is_comparison(term.primitive) ? finite : none;
    }
    const bool scales = term.primitive == Primitive::mul &&
                        ((is_finite(a) && is_linear(b)) || (is_linear(a) && is_finite(b)));
    const bool selects =
        term.primitive == Primitive::where && is_free(a) && is_linear(b) && is_linear(c);
    return scales || selects ? linear : other;
  }

  int input_;
  std::map<const Term*, Dependence> known_;
};

/// The forward pass's MaxPool, or nothing if the graph has none.
AnyValue pooled(const Match& m) {
  Graph& g = m.graph();
  const Op wanted = detail::with_window<MaxPool>(m.op<MaxPoolGradient>("routed"));
  // A variable may have been written since.
  if (m["x"].node().op.is<Variable>()) return {};
  for (const Graph::Reader reader : g.readers(m["x"].entry())) {
    if (g[reader.node].op == wanted) return g.value({reader.node});
  }
  return {};
}

/// slope(x) * route(x, g) = route(x, slope(pooled x) * g), as for an activation before a pool. The
/// routed gradient is input `Routed` of the formula.
template <int Routed>
Rule scale_before_routing(const Pattern& routed) {
  const auto applies = [](const Match& m) {
    const Node& formula = m.root().node();
    const DType dtype = m["x"].dtype();
    if (formula.inputs.size() != 2 || m.root().dtype() != dtype || !pooled(m)) return false;
    const std::array inputs{detail::Traced::input(0, dtype), detail::Traced::input(1, dtype)};
    const detail::Traced result = m.op<Formula>("formula").trace(inputs.data());
    return Linearity(Routed).of(result.term()) == Dependence::linear;
  };
  const auto replace = [](const Match& m) -> AnyValue {
    Graph& g = m.graph();
    std::vector inputs(2, pooled(m));
    inputs[Routed] = m["gradient"];
    const AnyValue scaled = g.value({g.add_node(m.root().node().op, inputs)});
    return g.add(m.op<MaxPoolGradient>("routed"), m["x"], scaled);
  };
  const Pattern formula =
      Routed == 0 ? Pattern::of<Formula>(routed, "x") : Pattern::of<Formula>("x", routed);
  return {"scale-before-max-pool-gradient", formula.named("formula"), applies, replace};
}

/// Whether the sum covers whole images, and every window has somewhere to send its gradient.
bool sums_all_that_is_routed(const Match& m) {
  const auto& op = m.op<MaxPoolGradient>("routed");
  const Ints x = m["x"].shape().sizes();
  const Ints summed = detail::resolve_axes(x, m.op<ReduceSum>("sum").axes);
  const Ints pads = detail::SlidingWindow(op, x.size(), op.kernel).pads(x);
  for (int i = 0; i < op.kernel.size(); ++i) {
    const bool may_miss = std::max(pads[i], pads[op.kernel.size() + i]) >= op.kernel[i] ||
                          (!op.dilations.empty() && op.dilations[i] > 1);
    if (may_miss || !summed.contains(detail::spatial_axis(op.channels, i))) return false;
  }
  return detail::product(x) > 0;
}

}  // namespace

std::vector<Rule> MaxPoolGradient::rules() {
  const Pattern routed = Pattern::of<MaxPoolGradient>("x", "gradient").named("routed");
  return {scale_before_routing<0>(routed),
          scale_before_routing<1>(routed),
          {.name = "sum-before-max-pool-gradient",
           .pattern = Pattern::of<ReduceSum>(routed.shared()).named("sum"),
           .when = sums_all_that_is_routed,
           .replace = [](const Match& m) -> AnyValue {
             return m.graph().add(m.op<ReduceSum>("sum"), m["gradient"]);
           }}};
}

}  // namespace tenon::ops
