#include "pass/name_sizes.hpp"

#include "graph/infer.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/movement/shape_arithmetic.hpp"
#include "pass/nested.hpp"

namespace tenon::detail {
namespace {

/// A node's shape rule as a function of numbers: its inputs' sizes, and then the elements of its
/// deferred attributes.
class NumericRule {
 public:
  /// Returns nothing if one of those depends on data.
  static std::optional<NumericRule> of(const Graph& graph, const Node& node) {
    if (node.is_leaf() || is_control_flow(node.op)) return std::nullopt;
    NumericRule rule(node, graph.registry());
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Entry input = node.inputs[i];
      const TensorType* type = input ? &graph.type(input) : nullptr;
      rule.inputs_.emplace_back();
      if (type == nullptr) continue;
      if (!type->dtype || !type->shape.has_extents()) return std::nullopt;
      rule.inputs_.back() = {
          type->dtype, type->shape.is_static() ? type->shape : Shape::of_rank(type->shape.rank())};
      if (i >= node.port_count()) {
        const std::optional<std::vector<Size>> elements = all_elements(graph, input);
        if (!elements) return std::nullopt;
        rule.arguments.insert(rule.arguments.end(), elements->begin(), elements->end());
      } else if (!type->shape.is_static()) {
        for (const Dim& dim : type->shape) rule.arguments.push_back(dim.extent());
      }
    }
    return rule;
  }

  RecycledVector<TensorType> operator()(std::span<const std::int64_t> numbers) const {
    const auto take = [&](std::int64_t count) {
      const std::span<const std::int64_t> taken = numbers.first(count);
      numbers = numbers.subspan(count);
      return taken;
    };
    RecycledVector<std::optional<TensorType>> ports(inputs_.begin(),
                                                    inputs_.end() - op_.deferred_count());
    for (std::optional<TensorType>& port : ports) {
      if (port && !port->is_static()) port->shape = Ints::from(take(port->shape.rank()));
    }
    RecycledVector<Tensor> attributes;
    for (const std::optional<TensorType>& type : std::span(inputs_).subspan(ports.size())) {
      if (!type) continue;
      attributes.push_back(Sizes::tensor_of(type->element(), type->shape.sizes(),
                                            take(type->shape.element_count())));
    }
    return infer_types(op_.resolved(attributes), {std::move(ports), outputs_}, registry_)
        .take_outputs();
  }

  std::vector<Size> arguments;

 private:
  NumericRule(const Node& node, Registry registry) : op_(node.op), registry_(std::move(registry)) {
    for (const TensorType& type : node.outputs) outputs_.push_back({type.dtype});
  }

  Op op_;
  Registry registry_;
  RecycledVector<std::optional<TensorType>> inputs_;
  RecycledVector<TensorType> outputs_;
};

bool is_complete(const TensorType& type) { return type.dtype && type.shape.has_extents(); }

void name_by_rule(Graph& graph, NodeId id, SizeTable& table, const NumericRule& held) {
  std::vector<std::int64_t> examples;
  for (const Size& argument : held.arguments) {
    const std::optional<std::int64_t> example = example_of(argument);
    if (!example) return;
    examples.push_back(*example);
  }
  const std::vector<Size> arguments = held.arguments;
  // The table keeps the rule, so that must not keep the table.
  auto rule = std::make_shared<NumericRule>(held);
  rule->arguments.clear();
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
    const auto shape_for = [rule, i, rank](std::span<const std::int64_t> numbers) {
      Shape shape = (*rule)(numbers)[i].shape;
      require(shape.rank() == rank, "the rank has changed");
      return shape;
    };
    if (type.shape.has_rank() && !graph.type({id, i}).shape.has_rank()) {
      // Evaluating this symbol is a guard on the rank.
      symbol([=](std::span<const std::int64_t> numbers) { return shape_for(numbers).rank(); });
    }
    graph.refine({id, i}, type);
    for (int axis = 0; axis < rank; ++axis) {
      if (graph.type({id, i}).shape[axis].has_extent() || !types[i].shape[axis].known()) continue;
      type.shape[axis] = table_of(arguments) == nullptr
                             ? types[i].shape[axis]
                             : Dim(symbol([=](std::span<const std::int64_t> numbers) {
                                 return shape_for(numbers)[axis].size();
                               }));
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
  if (const std::optional<NumericRule> rule = NumericRule::of(graph, node)) {
    within([&] { return to_string(node); }, [&] { name_by_rule(graph, id, table, *rule); });
  }
  for (int i = 0; i < std::ssize(node.outputs); ++i) name_by_reading(graph, {id, i}, table);
}

}  // namespace tenon::detail
