#include "pass/name_sizes.hpp"

#include "ops/movement/open_sizes.hpp"
#include "ops/movement/shape_arithmetic.hpp"
#include "ops/movement/size_functions.hpp"
#include "pass/nested.hpp"

namespace tenon::detail {
namespace {

struct AppliedRule {
  NumericRule rule;
  std::vector<Size> arguments{};
};

/// Returns nothing if one of the rule's arguments depends on data.
std::optional<AppliedRule> numeric_rule_of(const Graph& graph, const Node& node) {
  if (node.is_leaf() || is_control_flow(node.op)) return std::nullopt;
  AppliedRule applied{{node.op, graph.registry()}};
  auto& [rule, arguments] = applied;
  for (const TensorType& type : node.outputs) rule.outputs.push_back({type.dtype});
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Entry input = node.inputs[i];
    const TensorType* type = input ? &graph.type(input) : nullptr;
    rule.inputs.emplace_back();
    if (type == nullptr) continue;
    if (!type->dtype || !type->shape.has_extents()) return std::nullopt;
    rule.inputs.back() = {
        type->dtype, type->shape.is_static() ? type->shape : Shape::of_rank(type->shape.rank())};
    if (i >= node.port_count()) {
      const std::optional<std::vector<Size>> elements = all_elements(graph, input);
      if (!elements) return std::nullopt;
      arguments.insert(arguments.end(), elements->begin(), elements->end());
    } else if (!type->shape.is_static()) {
      for (const Dim& dim : type->shape) arguments.push_back(dim.extent());
    }
  }
  return applied;
}

bool is_complete(const TensorType& type) { return type.dtype && type.shape.has_extents(); }

void name_by_rule(Graph& graph, NodeId id, SizeTable& table, const AppliedRule& applied) {
  const std::vector<Size>& arguments = applied.arguments;
  std::vector<std::int64_t> examples;
  for (const Size& argument : arguments) {
    const std::optional<std::int64_t> example = example_of(argument);
    if (!example) return;
    examples.push_back(*example);
  }
  const auto rule = std::make_shared<const NumericRule>(applied.rule);
  const auto symbol = [&](const SizeFunction& compute) {
    const std::string name = concat(graph[id].op.name(), "_", table.symbol_count());
    return table.function(name, arguments, compute, true);
  };

  RecycledVector<TensorType> types;
  try {
    types = (*rule)(examples);
  } catch (const Error&) {
    table.pin(arguments);
    throw;
  }
  for (int i = 0; i < std::ssize(types); ++i) {
    TensorType type{types[i].dtype};
    if (types[i].shape.has_rank()) type.shape = Shape::of_rank(types[i].shape.rank());
    const int rank = type.shape.has_rank() ? type.shape.rank() : 0;
    if (type.shape.has_rank() && !graph.type({id, i}).shape.has_rank())
      symbol(RuleResult{rule, i, rank, -1});
    graph.refine({id, i}, type);
    for (int axis = 0; axis < rank; ++axis) {
      if (graph.type({id, i}).shape[axis].has_extent() || !types[i].shape[axis].known()) continue;
      type.shape[axis] = table_of(arguments) == nullptr
                             ? types[i].shape[axis]
                             : Dim(symbol(RuleResult{rule, i, rank, axis}));
    }
    graph.refine({id, i}, type);
  }
}

void name_by_reading(Graph& graph, Entry entry, SizeTable& table) {
  const Shape& shape = graph.type(entry).shape;
  if (!shape.has_rank() || shape.has_extents()) return;
  Shape symbols = Shape::of_rank(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!shape[axis].has_extent()) symbols[axis] = table.read_size();
  }
  graph.refine(entry, {{}, symbols});
  const Node& node = graph[entry.node];
  graph.copy_node({.op = ReadSizes{symbols}, .name = node.name, .device = node.device},
                  {graph.value(entry)});
}

}  // namespace

void name_sizes(Graph& graph, NodeId id, SizeTable& table) {
  const Node& node = graph[id];
  if (std::ranges::all_of(node.outputs, is_complete) || node.op.is<Variable>()) return;
  if (const std::optional<AppliedRule> rule = numeric_rule_of(graph, node)) {
    within([&] { return to_string(node); }, [&] { name_by_rule(graph, id, table, *rule); });
  }
  for (int i = 0; i < std::ssize(node.outputs); ++i) name_by_reading(graph, {id, i}, table);
}

}  // namespace tenon::detail
