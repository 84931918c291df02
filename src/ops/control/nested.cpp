/// The structural operators that hold graphs.

#include <tenon/ops/structural.hpp>

#include "core/size_table.hpp"
#include "graph/infer.hpp"
#include "graph/replay.hpp"
#include "op/lowering.hpp"
#include "op/map_call.hpp"
#include "ops/control/control.hpp"

namespace tenon {

TensorType detail::common_type(const TensorType& a, const TensorType& b) {
  require(!a.dtype || !b.dtype || a.dtype == b.dtype, "a value would be both ", a, " and ", b);
  TensorType both{a.dtype ? a.dtype : b.dtype};
  if (!a.shape.has_rank() || !b.shape.has_rank() || a.shape.rank() != b.shape.rank()) return both;
  both.shape = Shape::of_rank(a.shape.rank());
  for (int i = 0; i < a.shape.rank(); ++i) {
    const Dim& dim = a.shape[i];
    if (dim == b.shape[i] || (dim.known() && b.shape[i].is(dim.size()))) both.shape[i] = dim;
  }
  return both;
}

bool detail::is_chain(const Graph& body) {
  int links = 0;
  for (NodeId id = 0; id < body.size(); ++id) {
    links += !body[id].is_leaf() && body[id].op.record().trace == nullptr ? 1 : 0;
  }
  return links > 1;
}

detail::RecycledVector<TensorType> detail::part_types(const Graph& body, const Ports& ports) {
  detail::RecycledVector<TensorType> types(body.size());
  for (int i = 0; i < ports.input_count(); ++i) {
    const NodeId id = body.inputs()[i];
    require(ports.input_type(i).admits(without_symbols(body.type({id}))), "its body takes ",
            body.type({id}), ", but is given ", ports.input_type(i));
    types[id] = ports.input_type(i);
  }
  for (NodeId id = 0; id < body.size(); ++id) {
    const Node& part = body[id];
    if (part.op.is<Input>()) continue;
    require(part.outputs.size() == 1 && part.op.deferred_count() == 0, part, " cannot be fused");
    detail::RecycledVector<std::optional<TensorType>> inputs;
    for (const Entry input : part.inputs) {
      inputs.push_back(input ? std::optional(types[input.node]) : std::nullopt);
    }
    types[id] = infer_node(part, {std::move(inputs), {{part.outputs[0].dtype}}}, body.registry())
                    .output_type(0);
  }
  return types;
}

detail::RecycledVector<TensorType> detail::part_types(const Graph& body, const Lowering& node) {
  if (const OpenLowering* open = node.open()) {
    RecycledVector<TensorType> parts;
    for (NodeId id = 0; id < body.size(); ++id) {
      parts.push_back({body.type({id}).dtype, evaluate(body.type({id}).shape, *open->sizes)});
    }
    return parts;
  }
  RecycledVector<std::optional<TensorType>> types;
  for (const Operand& input : node.inputs())
    types.emplace_back(TensorType{input.dtype, input.shape});
  return part_types(body, Ports(std::move(types), {}));
}

namespace ops {
namespace {

using PartTypes = detail::RecycledVector<TensorType>;

bool is_formula(const Node& node) { return node.op.record().trace != nullptr; }

/// Lowers a chain one link after another, as where its sizes turn out too small to gain by it.
void lower_links(const Graph& body, detail::Lowering& node) {
  const PartTypes types = detail::part_types(body, node);
  detail::RecycledVector<std::optional<detail::Operand>> values(body.size());
  for (int i = 0; i < node.input_count(); ++i) values[body.inputs()[i]] = node.input(i);
  for (NodeId id = 0; id < body.size(); ++id) {
    if (body[id].op.is<Input>()) continue;
    require(body[id].op.record().lower != nullptr || is_formula(body[id]), body[id],
            " cannot be fused");
    detail::RecycledVector<std::optional<detail::Operand>> inputs;
    for (const Entry input : body[id].inputs)
      inputs.push_back(input ? values[input.node] : std::nullopt);
    const detail::Operand output =
        id == body.outputs()[0].entry.node
            ? node.output(0)
            : node.temporary(types[id].element(), types[id].shape.sizes());
    values[id] = output;
    node.lower(body[id].op, std::move(inputs), {output});
  }
}

/// Returns where its result is.
detail::Operand lower_contraction(const Graph& body, const Node& part, DType dtype,
                                  detail::Lowering& node) {
  detail::RecycledVector<std::optional<detail::Operand>> arguments(part.inputs.size());
  for (std::size_t i = 0; i < part.inputs.size(); ++i) {
    if (!part.inputs[i]) continue;
    const auto input = std::ranges::find(body.inputs(), part.inputs[i].node);
    if (input == body.inputs().end()) fail(part, " must read the arguments themselves");
    arguments[i] = node.input(static_cast<int>(input - body.inputs().begin()));
  }
  const auto inferred_shape = [&] {
    detail::RecycledVector<std::optional<TensorType>> types;
    for (const std::optional<detail::Operand>& each : arguments) {
      types.push_back(each ? std::optional(TensorType{each->dtype, each->shape}) : std::nullopt);
    }
    return detail::infer_node(part, {std::move(types), {{dtype}}}, body.registry())
        .output(0)
        .sizes();
  };
  const Ints shape = node.open() != nullptr
                         ? detail::evaluate(part.outputs[0].shape, *node.open()->sizes)
                         : inferred_shape();
  const detail::Operand& y = node.output(0);
  const detail::Operand result =
      dtype == y.dtype && shape == y.shape ? y : node.temporary(dtype, shape);
  node.lower(part.op, std::move(arguments), {result});
  return result;
}

/// The body as one formula, whose input 0 is the contraction's result. The node's own follow.
template <class TypeOfPart>
detail::Traced trace_parts(const Graph& body, const TypeOfPart& dtype_of_part,
                           const detail::Lowering& node) {
  detail::RecycledVector<detail::Traced> values(body.size());
  for (int i = 0; i < node.input_count(); ++i) {
    values[body.inputs()[i]] = detail::trace_operand(i + 1, node.input(i));
  }
  for (NodeId id = 0; id < body.size(); ++id) {
    const Node& part = body[id];
    if (part.op.is<Input>()) continue;
    detail::RecycledVector<detail::Traced> arguments;
    for (const Entry input : part.inputs) {
      if (input) arguments.push_back(values[input.node]);
    }
    values[id] =
        is_formula(part)
            ? part.op.record().trace(part.op.descriptor(), arguments.data()).cast(dtype_of_part(id))
            : detail::Traced::input(0, dtype_of_part(id));
  }
  return values[body.outputs()[0].entry.node];
}

}  // namespace

int If::output_count() const {
  require(then_branch && else_branch, "it needs both branches");
  const std::size_t count = then_branch->outputs().size();
  require(count == else_branch->outputs().size(), "its branches have ", count, " and ",
          else_branch->outputs().size(), " outputs");
  return static_cast<int>(count);
}

void If::infer(Inference& types) const {
  const Shape& condition = types.input(0);
  require(!condition.is_static() || condition.element_count() == 1,
          "the condition must have one element");
  const Subgraph first = detail::try_specialise(then_branch, types);
  const Subgraph second =
      first ? detail::try_specialise(else_branch, types) : detail::specialise(else_branch, types);
  const auto result = [](const Graph& graph, int i) {
    return graph.type(graph.outputs()[i].entry);
  };
  for (int i = 0; i < types.output_count(); ++i) {
    if (first && second) {
      types.refine_output_type(i, detail::common_type(result(*first, i), result(*second, i)));
    } else if (const Subgraph& only = first ? first : second) {
      types.refine_output_type(i, result(*only, i));
    }
  }
}

int Fused::input_count() const {
  require(body && body->outputs().size() == 1, "it needs a body with one output");
  return static_cast<int>(body->inputs().size());
}

bool Fused::is_elementwise() const {
  for (NodeId id = 0; id < body->size(); ++id) {
    if (!(*body)[id].is_leaf() && !is_formula((*body)[id])) return false;
  }
  return true;
}

void Fused::infer(Inference& types) const {
  const PartTypes parts = detail::part_types(*body, types);
  types.refine_output_type(0, parts[body->outputs()[0].entry.node]);
}

void Fused::lower(detail::Lowering& node) const {
  const Graph& graph = *body;
  if (detail::is_chain(graph)) return lower_links(graph, node);
  const detail::Operand& y = node.output(0);
  const auto lacks_dtype = [&](NodeId id) { return !graph.type({id}).dtype; };
  const PartTypes inferred = node.open() == nullptr && detail::any_node(graph, lacks_dtype)
                                 ? detail::part_types(graph, node)
                                 : PartTypes();
  const auto dtype_of_part = [&](NodeId id) {
    return (inferred.empty() ? graph.type({id}) : inferred[id]).element();
  };

  // Operand 0 is the contraction's result, if there is one.
  detail::RecycledVector<detail::Operand> operands;
  operands.reserve(1 + node.input_count());
  operands.push_back(y);
  for (int i = 0; i < node.input_count(); ++i) operands.push_back(node.input(i));
  bool has_contraction = false;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& part = graph[id];
    if (part.op.is<Input>()) continue;
    require(part.outputs.size() == 1 && part.op.deferred_count() == 0 &&
                (is_formula(part) || part.op.record().lower != nullptr),
            part, " cannot be fused");
    if (is_formula(part)) continue;
    has_contraction = true;
    operands[0] = lower_contraction(graph, part, dtype_of_part(id), node);
  }

  detail::OpenLowering once;
  auto& formulas = (node.open() != nullptr ? *node.open() : once).formulas;
  if (!formulas.contains(&graph)) {
    const std::array stores{detail::Store{trace_parts(graph, dtype_of_part, node), y}};
    formulas.emplace(&graph, detail::AssembledMap(stores));
  }
  detail::MapCall call = formulas.at(&graph).call(operands, {&y, 1});
  if (has_contraction) {
    node.epilogue(std::move(call), y);
  } else {
    node.emit(std::move(call));
  }
}

void Tiled::infer(Inference& types) const {
  require(body && step <= size && (size % step == 0 || rest), "it lacks a body for some parts");
  const auto check_parts = [&](const Graph& part, std::int64_t length) {
    require(part.variables().empty(), "a subgraph cannot have variables of its own");
    require(
        std::ssize(part.inputs()) == input_count() && std::ssize(part.outputs()) == output_count(),
        "its body has other inputs or outputs than it does");
    const auto whole = [&](Entry entry, std::int64_t axis) {
      TensorType type = part.type(entry);
      require(type.is_static() && (axis < 0 || type.shape[axis].is(length)), "its body has ", type,
              " where a part should be");
      if (axis >= 0) type.shape[axis] = size;
      return type;
    };
    for (int i = 0; i < input_count(); ++i) {
      types.refine_input_type(i, whole({part.inputs()[i]}, input_axes[i]));
    }
    for (int i = 0; i < output_count(); ++i) {
      types.refine_output_type(i, whole(part.outputs()[i].entry, output_axes[i]));
    }
  };
  check_parts(*body, step);
  if (size % step != 0) check_parts(*rest, size % step);
}

}  // namespace ops
}  // namespace tenon
