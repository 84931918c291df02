#include <tenon/train/gradient.hpp>

#include "graph/open_sizes.hpp"
#include "ops/elementwise/formula.hpp"
#include "train/attention_rule.hpp"
#include "train/lookup.hpp"
#include "train/postponed.hpp"
#include "train/reverse_mode.hpp"

namespace tenon {
namespace {

using Values = std::vector<AnyValue>;

void check_request(const Values& ys, const Values& xs, const GradientOptions& options) {
  require(
      !ys.empty(),
      "there is no real output to take the gradient of; name a complex one, and give it a head");
  require(options.heads.empty() || options.heads.size() == ys.size(), "there are ",
          options.heads.size(), " head gradients for ", ys.size(), " values");
  for (const Values* values : {&ys, &xs, &options.heads}) {
    detail::check_differentiable(*values, ys[0]);
  }
  const std::vector<bool> is_used = detail::ancestors(ys[0].graph(), ys);
  for (const AnyValue& x : xs) {
    require(options.allow_unused || is_used[x.entry().node], ys[0].node(),
            ys.size() > 1 ? " and the others are" : " is", " not computed from ", x.node());
  }
}

AnyValue ones_for(const AnyValue& y) {
  require(y.type().dtype.has_value(), y.node(), " has no known element type");
  require(!is_complex(y.dtype()), y.node(), " is complex, so it needs a head gradient");
  Graph& graph = y.graph();
  if (y.type().is_static()) return graph.constant(Tensor::full(y.dtype(), {}, 1));
  // It reads y, and so gets its shape.
  return detail::formula([](auto each) { return math::where(each < each, 0, 1); }, y);
}

Values swept_gradients(const Values& ys, const Values& xs, const GradientOptions& options) {
  Values found = detail::walk_back(ys[0].graph(), ys, xs, options);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (found[i]) found[i] = detail::expand_to(found[i], xs[i].shape());
  }
  return found;
}

}  // namespace

Values detail::gradients_or_none(const Values& ys, const Values& xs,
                                 const GradientOptions& options) {
  check_request(ys, xs, options);
  if (xs.empty()) return {};
  Graph& graph = ys[0].graph();
  const WithoutReorders guard(graph);
  for (std::size_t i = 0; i < options.heads.size(); ++i) {
    const AnyValue& head = options.heads[i];
    const bool is_spread = head.shape() == Shape() && ys[i].type().is_static();
    within([&] { return concat("the head gradient of ", ys[i].node()); },
           [&] {
             graph.refine(head.entry(), {ys[i].type().dtype, is_spread ? Shape() : ys[i].shape()});
           });
  }
  const bool is_ready = try_settle(graph, ys);

  GradientOptions complete = options;
  for (std::size_t i = options.heads.size(); i < ys.size(); ++i) {
    complete.heads.push_back(ones_for(ys[i]));
  }
  try {
    if (is_ready) return swept_gradients(ys, xs, complete);
  } catch (const NotKnown&) {
    // A size inside a composition or a loop depends on data.
    if (size_table_of(graph)) throw;
  }
  require(!options.sum && !options.recompute.automatic && !options.recompute.nodes,
          "recomputation and sums of one's own need known shapes");
  for (std::size_t i = 0; i < ys.size(); ++i) {
    AnyValue& head = complete.heads[i];
    if (ys[i].type().is_static()) head = expand_to(head, ys[i].shape());
  }
  Values found = postponed_gradients(ys, xs, complete.heads);
  const std::vector<bool> is_reached = reached_by_gradient(graph, ys, false);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (!is_reached[xs[i].entry().node] && xs[i].type().is_static()) found[i] = {};
  }
  return found;
}

Values gradients(const Values& ys, const Values& xs, const GradientOptions& options) {
  Values found = detail::gradients_or_none(ys, xs, options);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (!found[i]) found[i] = detail::full(xs[i].graph(), xs[i].type(), 0);
  }
  return found;
}

Graph passes::Gradient::operator()(Graph graph) const {
  graph = detail::with_attention_raised(detail::settled(std::move(graph)));
  Values ys;
  std::vector<std::string> names = of;
  for (const std::string& name : of) ys.push_back(detail::output_named(graph, name));
  for (const auto& [name, entry] : graph.outputs()) {
    if (!of.empty() || !is_float(graph.type(entry).dtype.value_or(DType::f32))) continue;
    ys.push_back(graph.value(entry));
    names.push_back(name);
  }

  Values xs;
  for (const std::string& name : with_respect_to) xs.push_back(detail::leaf_named(graph, name));
  const std::vector<bool> is_used = detail::ancestors(graph, ys);
  for (NodeId id = 0; id < graph.size() && with_respect_to.empty(); ++id) {
    if (is_used[id] && graph[id].is_leaf() && !graph[id].is_constant &&
        detail::is_differentiable(graph.type({id}))) {
      xs.push_back(graph.value({id}));
    }
  }

  GradientOptions options{.recompute = recompute};
  for (std::size_t i = 0; takes_heads && i < ys.size(); ++i) {
    std::string name = names[i] + "_head";
    while (graph.find_leaf(name)) name += "_";
    options.heads.push_back(graph.input(name, ys[i].type()));
  }
  const Values found = gradients(ys, xs, options);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    std::string name = xs[i].node().name + "_gradient";
    while (std::ranges::count(graph.outputs(), name, &Graph::Output::name) > 0) name += "_";
    graph.output(name, found[i]);
  }
  return graph;
}

}  // namespace tenon
