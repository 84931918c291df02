#include "ops/loops/inlining.hpp"

#include <tenon/ops/movement.hpp>
#include <tenon/ops/reduction.hpp>

#include "graph/replay.hpp"
#include "op/body.hpp"
#include "ops/control/control.hpp"
#include "ops/loops/terms.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon::detail::loops {
namespace {

struct ReducedAxes {
  Reduction kind;
  Ints axes;
};

std::optional<ReducedAxes> reduced_axes(const Op& op, const Shape& x) {
  if (const auto* sum = op.as<ops::ReduceSum>())
    return {{Reduction::sum, resolve_axes(x, sum->axes)}};
  if (const auto* mean = op.as<ops::ReduceMean>())
    return {{Reduction::mean, resolve_axes(x, mean->axes)}};
  if (const auto* least = op.as<ops::ReduceMin>())
    return {{Reduction::min, resolve_axes(x, least->axes)}};
  if (const auto* most = op.as<ops::ReduceMax>())
    return {{Reduction::max, resolve_axes(x, most->axes)}};
  return std::nullopt;
}

bool is_unit(const Dim& dim) { return same_size(dim.extent(), 1); }

bool is_plain_type(const TensorType& type) {
  return type.dtype && !is_compact(*type.dtype) && type.shape.has_extents();
}

/// An input broadcasts along its axes of size 1, and has the output's size along the others.
bool plainly_broadcasts(const Shape& x, const Shape& y) {
  for (int axis = -x.rank(); axis < 0; ++axis) {
    if (!is_unit(x[axis]) && !same_size(x[axis].extent(), y[axis].extent())) return false;
  }
  return true;
}

/// A single real or integer of a constant becomes a literal.
std::optional<Traced> literal_of(const Node& node) {
  const auto* constant = node.op.as<Constant>();
  if (constant == nullptr || constant->value.size() != 1 || is_complex(constant->value.dtype()))
    return std::nullopt;
  const Tensor& value = constant->value;
  return (is_float(value.dtype()) ? Traced(value.to_vector<double>()[0])
                                  : Traced(value.to_vector<std::int64_t>()[0]))
      .cast(value.dtype());
}

}  // namespace

Shape without_units(const Shape& shape) {
  Shape rest;
  for (const Dim& dim : shape) {
    if (!is_unit(dim)) rest.push_back(dim);
  }
  return rest;
}

bool is_expression(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto is_plain = [&](Entry input) { return input && is_plain_type(graph.type(input)); };
  const Body body = body_of(node.op, graph.registry());
  if (graph.is_pinned(id) || node.outputs.size() != 1 || body == Body::none ||
      body == Body::kernel || !is_plain({id}) || !std::ranges::all_of(node.inputs, is_plain)) {
    return false;
  }
  const Shape& y = node.outputs[0].shape;
  if (body == Body::formula || node.op.is<ops::Expand>() || node.op.is<Broadcast>()) {
    return std::ranges::all_of(node.inputs,
                               [&](Entry x) { return plainly_broadcasts(graph.type(x).shape, y); });
  }
  if (node.inputs.empty()) return false;
  const Shape& x = graph.type(node.inputs[0]).shape;
  if (body == Body::view)
    return !node.op.is<ops::Barrier>() && same_sizes(without_units(x), without_units(y));
  return node.op.is<ops::Transpose>() ||
         (is_float(node.outputs[0].element()) && reduced_axes(node.op, x));
}

bool is_reduction(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return !node.inputs.empty() && reduced_axes(node.op, graph.type(node.inputs[0]).shape);
}

bool is_expression(const Program& program) {
  const auto sets_own_element = [&](const Statement& each) {
    return !each.adds && program[each.place].arguments == each.axes;
  };
  const auto is_output = [](const Array& array) { return array.role == Array::Role::output; };
  return program.stages.size() == 1 && program.stages[0].time == none &&
         port_count(program, Array::Role::output) == 1 &&
         std::ssize(program.stages[0].statements) ==
             std::ranges::count_if(program.arrays, is_output) &&
         std::ranges::all_of(program.stages[0].statements, sets_own_element);
}

std::optional<Size> steps_as_scan(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto* loop = node.op.as<ops::Loop>();
  const auto is_plain = [&](Entry input) { return input && is_plain_type(graph.type(input)); };
  if (loop == nullptr || loop->joined > 0 || graph.is_pinned(id) || !never_breaks(*loop->body) ||
      !std::ranges::all_of(node.inputs, is_plain) ||
      !std::ranges::all_of(node.outputs, is_plain_type)) {
    return std::nullopt;
  }
  const Graph& body = *loop->body;
  const auto is_refused = [&](NodeId part) {
    const Node& own = body[part];
    if (!std::ranges::all_of(own.outputs, is_plain_type) || own.op.is<Variable>()) return true;
    const bool reads_memory = own.op.is<ops::Gather>() && body[own.inputs[0].node].is_leaf() &&
                              own.inputs[0].node != body.inputs()[0] && !body.is_pinned(part);
    return !own.is_leaf() && !reads_memory && !is_expression(body, part);
  };
  if (any_node(body, is_refused)) return std::nullopt;
  for (int i = 0; i < loop->carried; ++i) {
    const Shape& first = graph.type(node.inputs[loop_controls + i]).shape;
    if (first.rank() == max_rank ||
        !same_sizes(first, body.type(body.outputs()[body_controls + i].entry).shape))
      return std::nullopt;
  }

  const auto* starts = graph[node.inputs[0].node].op.as<Constant>();
  const Op& limit = graph[node.inputs[1].node].op;
  if (starts == nullptr || starts->value.to_vector<std::int64_t>() != std::vector<std::int64_t>{1})
    return std::nullopt;
  if (const auto* constant = limit.as<Constant>()) {
    const std::optional<std::int64_t> trips = trip_count(body, starts->value, constant->value);
    if (trips && *trips > 0 && *trips <= graph.registry().limits().loop_trips) return *trips;
  } else if (const auto* open = limit.as<Sizes>()) {
    // No limit on trips is needed for the length of a tensor that exists.
    const auto has_length = [&](Entry input) {
      return std::ranges::any_of(graph.type(input).shape, [&](const Dim& dim) {
        return same_size(dim.extent(), open->values.at(0));
      });
    };
    if (std::ranges::any_of(node.inputs, has_length)) return open->values[0];
  }
  return std::nullopt;
}

/// Copies a LoopProgram node's values into the new program.
class Inliner::Import {
 public:
  Import(Inliner& inliner, NodeId id)
      : inliner_(inliner),
        p_(inliner.program),
        node_(inliner.graph_[id]),
        old_(program_of(node_.op)),
        sizes_(sizes_of_node(inliner.graph_, id)) {
    if (p_.name.empty()) p_.name = old_.name;
  }

  void add_stages(const std::map<int, Stored>& outputs) {
    for (int i = 0; i < std::ssize(old_.arrays); ++i) {
      Array& array = old_.arrays[i];
      if (array.role != Array::Role::output) continue;
      if (!outputs.contains(array.port)) {
        array.role = Array::Role::local;
      } else {
        arrays_[i] = outputs.at(array.port).parts[array.is_imaginary ? 1 : 0];
        p_.arrays[arrays_[i]].name = array.name;
      }
    }
    old_.prune();
    for (Stage stage : old_.stages) {
      copy(old_.reached_from(stage.statements));
      for (Statement& each : stage.statements) {
        each = {values_.at(each.place), values_.at(each.value), each.adds, each.axes};
        for (Id& axis : each.axes) axis = values_.at(axis);
      }
      if (stage.time != none) stage.time = values_.at(stage.time);
      p_.stages.push_back(std::move(stage));
    }
  }

  Traced element(const Ids& position) {
    std::vector<Traced> parts(2);
    for (const Statement& each : old_.stages[0].statements) {
      for (std::size_t i = 0; i < position.size(); ++i) values_[each.axes[i]] = position[i];
      copy(old_.reached_from(Ids{each.value}));
      const Array& output = old_.arrays[old_.array_of(each.place)];
      parts[output.is_imaginary ? 1 : 0] =
          Traced::input(values_.at(each.value), old_[each.value].lane);
    }
    const DType dtype = node_.outputs[0].element();
    return (is_complex(dtype) ? Traced::complex(parts[0], parts[1]) : parts[0]).cast(dtype);
  }

 private:
  void copy(const Ids& ids) {
    for (const Id id : ids) {
      if (values_.contains(id)) continue;
      Value value = old_[id];
      for (Id& argument : value.arguments) argument = values_.at(argument);
      values_[id] = value.kind == Value::Kind::size
                        ? size_value(p_, inliner_.sizes, sizes_.at(value.number))
                    : value.kind == Value::Kind::index ? p_.new_axis(value.arguments[0])
                    : value.kind == Value::Kind::read  ? read(value)
                                                       : p_.add(value);
    }
  }

  Id read(const Value& value) {
    Array array = old_.arrays[value.number];
    if (array.role == Array::Role::input) {
      const Entry input = node_.inputs[array.port];
      if (inliner_.is_inlined_[input.node]) {
        const Traced whole = inliner_.element(inliner_.outer_, input, value.arguments);
        return add_term(p_, array.is_imaginary ? whole.imag() : whole.real(), value.lane);
      }
      arrays_[value.number] =
          inliner_.stored(inliner_.outer_, input).parts[array.is_imaginary ? 1 : 0];
      p_.arrays[arrays_[value.number]].name = array.name;
    } else if (!arrays_.contains(value.number)) {
      copy(old_.reached_from(array.shape));
      for (Id& size : array.shape) size = values_.at(size);
      arrays_[value.number] = p_.add_array(array);
    }
    return p_.read(arrays_.at(value.number), value.arguments, value.boundaries);
  }

  Inliner& inliner_;
  Program& p_;
  const Node& node_;
  Program old_;
  std::vector<Size> sizes_;
  std::map<Id, Id> values_;
  std::map<int, int> arrays_;
};

Ids Inliner::sizes_of(const Shape& shape) {
  Ids ids;
  for (const Dim& dim : shape) ids.push_back(size_value(program, sizes, dim.extent()));
  return ids;
}

Ids Inliner::axes_over(const Shape& shape) {
  Ids axes;
  for (const Id size : sizes_of(shape))
    axes.push_back(
        shared_axes_.try_emplace({axes.size(), size}, program.new_axis(size)).first->second);
  return axes;
}

Inliner::Parts Inliner::add_arrays(const std::string& name, DType dtype, const Ids& shape,
                                   Array::Role role, int port) {
  Parts parts;
  for (int i = 0; i < (is_complex(dtype) ? 2 : 1); ++i)
    parts.push_back(program.add_array({name, real_type(dtype), shape, role, port, i == 1}));
  return parts;
}

void Inliner::set(Stage& stage, const Stored& target, const Ids& position, const Traced& value,
                  const Ids& axes) {
  Ids whole = target.prefix;
  whole.insert(whole.end(), position.begin(), position.end());
  for (const int part : target.parts) {
    const Id place = program.read(part, whole);
    const Id term = add_term(program, part == target.parts[0] ? value.real() : value.imag(),
                             program[place].lane);
    stage.statements.push_back({place, term, false, axes});
  }
}

const Inliner::Stored& Inliner::stored(Frame& frame, Entry entry) {
  if (const auto known = frame.stored.find(entry); known != frame.stored.end())
    return known->second;
  const TensorType& type = frame.graph.type(entry);
  const int port = static_cast<int>(sources.size());
  sources.push_back(&frame == &outer_ ? Source(entry)
                                      : Source(frame.graph[entry.node].op.as<Constant>()->value));
  return frame.stored[entry] = {add_arrays(concat("x", port), type.element(), sizes_of(type.shape),
                                           Array::Role::input, port)};
}

Traced Inliner::read(const Stored& tensor, const Ids& position) {
  Ids whole = tensor.prefix;
  whole.insert(whole.end(), position.begin(), position.end());
  const auto part = [&](int array) {
    return Traced::input(program.read(array, whole), program.arrays[array].dtype);
  };
  return tensor.parts.size() == 1 ? part(tensor.parts[0])
                                  : Traced::complex(part(tensor.parts[0]), part(tensor.parts[1]));
}

Traced Inliner::element(Frame& frame, Entry entry, const Ids& position) {
  const Node& node = frame.graph[entry.node];
  if (const auto known = frame.elements.find({entry, position}); known != frame.elements.end())
    return known->second;
  if (const std::optional<Traced> literal = literal_of(node)) return *literal;
  const bool is_stored = frame.stored.contains(entry) ||
                         (&frame == &outer_ ? !is_inlined_[entry.node] : node.is_leaf());
  return frame.elements[{entry, position}] = is_stored ? read(stored(frame, entry), position)
                                                       : expression(frame, entry.node, position);
}

Traced Inliner::expression(Frame& frame, NodeId id, const Ids& position) {
  const Node& node = frame.graph[id];
  const Shape& y = node.outputs[0].shape;
  if (node.op.record().tag == &type_tag<ops::LoopProgram>)
    return Import(*this, id).element(position);
  const auto broadcast_element = [&](Entry input) {
    const Shape& x = frame.graph.type(input).shape;
    Ids own(position.end() - x.rank(), position.end());
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (is_unit(x[axis])) own[axis] = program.integer(0);
    }
    return element(frame, input, own);
  };
  if (const auto trace = node.op.record().trace) {
    std::vector<Traced> arguments(node.inputs.size());
    std::ranges::transform(node.inputs, arguments.begin(), broadcast_element);
    return trace(node.op.descriptor(), arguments.data()).cast(node.outputs[0].element());
  }
  const Shape& x = frame.graph.type(node.inputs[0]).shape;
  Ids own(x.rank(), program.integer(0));
  if (const auto* gather = node.op.as<ops::Gather>()) {
    const auto first = position.begin() + x.axis(gather->axis);
    const auto last = first + frame.graph.type(node.inputs[1]).shape.rank();
    own.assign(position.begin(), first);
    own.push_back(add_term(program, element(frame, node.inputs[1], Ids(first, last)), DType::i64));
    own.insert(own.end(), last, position.end());
    return read(stored(frame, node.inputs[0]), own);
  }
  if (const auto* transpose = node.op.as<ops::Transpose>()) {
    const Ints order = transpose->permutation(x.rank())(iota(x.rank()));
    for (int axis = 0; axis < x.rank(); ++axis) own[order[axis]] = position[axis];
  } else if (node.op.sig().traits.view) {
    for (int axis = 0, from = 0; axis < x.rank(); ++axis) {
      if (is_unit(x[axis])) continue;
      while (is_unit(y[from])) ++from;
      own[axis] = position[from++];
    }
  } else if (node.op.is<ops::Expand>() || node.op.is<Broadcast>()) {
    return broadcast_element(node.inputs[0]);
  } else {
    return reduction(frame, id, position);
  }
  return element(frame, node.inputs[0], own);
}

Traced Inliner::reduction(Frame& frame, NodeId id, const Ids& position) {
  const Node& node = frame.graph[id];
  const Shape& x = frame.graph.type(node.inputs[0]).shape;
  const std::optional<ReducedAxes> reduced = reduced_axes(node.op, x);
  if (!reduced) fail(node.op.name(), " is no expression");
  const auto& [kind, axes] = *reduced;
  const Ids extents = sizes_of(x);
  const bool keeps_dims = std::ssize(position) == x.rank();
  Ids own;
  for (int axis = 0, from = 0; axis < x.rank(); ++axis) {
    own.push_back(axes.contains(axis) ? program.new_axis(extents[axis]) : position[from]);
    if (keeps_dims || !axes.contains(axis)) ++from;
  }
  // As in ReduceCall, a mean is summed in double precision.
  const DType lane = kind == Reduction::mean ? DType::f64 : compute_type(node.outputs[0].element());
  const Primitive primitive = kind == Reduction::min   ? Primitive::min
                              : kind == Reduction::max ? Primitive::max
                                                       : Primitive::add;
  const Id term = add_term(program, element(frame, node.inputs[0], own), lane);
  Id count = program.integer(1);
  for (const std::int64_t axis : axes)
    count = program.apply(Primitive::mul, {count, extents[axis]});
  const auto over_axes = [&](Primitive merge) {
    Id result = term;
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      if (reduced->axes.contains(axis)) result = program.reduce(merge, own[axis], result);
    }
    return result;
  };
  Id total = over_axes(primitive);
  if (kind == Reduction::mean)
    total = program.apply(Primitive::div, {total, program.cast(count, lane)});
  // As in `lower_reduction`, a constant row must be its own mean, and f64 has no wider sum for
  // that.
  if (kind == Reduction::mean && node.outputs[0].dtype == DType::f64) {
    total = program.apply(Primitive::max, {total, over_axes(Primitive::min)});
    total = program.apply(Primitive::min, {total, over_axes(Primitive::max)});
  }
  return Traced::input(total, lane).cast(node.outputs[0].element());
}

void Inliner::compute_scan(NodeId id, const std::map<int, Stored>& outputs) {
  const Node& node = graph_[id];
  const ops::Loop& loop = *node.op.as<ops::Loop>();
  const Id count = size_value(program, sizes, steps_as_scan(graph_, id).value_or(0));
  const Id time = program.new_axis(count);
  const auto plus_one = [&](Id value) {
    return program.apply(Primitive::add, {value, program.integer(1)});
  };
  Frame body{*loop.body};
  const std::vector<NodeId>& inputs = loop.body->inputs();
  body.elements[{{inputs[0]}, {}}] = Traced::input(time, DType::i64);
  Stage start;
  Stage steps{{}, time};
  Stage end;
  std::vector<Parts> states;
  for (int i = 0; body_controls + i < std::ssize(inputs); ++i) {
    const Entry argument = node.inputs[loop_controls + i];
    const TensorType& type = graph_.type(argument);
    if (i >= loop.carried) {
      body.stored[{inputs[body_controls + i]}] = stored(outer_, argument);
      continue;
    }
    Ids shape = sizes_of(type.shape);
    shape.insert(shape.begin(), plus_one(count));
    states.push_back(add_arrays("carry", type.element(), shape, Array::Role::local, 0));
    body.stored[{inputs[body_controls + i]}] = {states[i], {time}};
    const Ids axes = axes_over(type.shape);
    set(start, {states[i], {program.integer(0)}}, axes, element(outer_, argument, axes), axes);
    if (outputs.contains(i)) set(end, outputs.at(i), axes, read({states[i], {count}}, axes), axes);
  }
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    if (i >= loop.carried && !outputs.contains(i)) continue;
    const Entry result = loop.body->outputs()[body_controls + i].entry;
    const Ids position = axes_over(loop.body->type(result).shape);
    Ids axes = position;
    axes.insert(axes.begin(), time);
    const Stored target = i < loop.carried ? Stored{states[i], {plus_one(time)}}
                                           : Stored{outputs.at(i).parts, {time}};
    set(steps, target, position, element(body, result, position), axes);
    if (i < loop.carried) body.stored.try_emplace(result, target);
  }
  program.stages = {start, steps, end};
}

void Inliner::compute(NodeId id, const std::vector<int>& outputs) {
  const Node& node = graph_[id];
  std::map<int, Stored> targets;
  for (const int output : outputs) {
    const TensorType& type = node.outputs[output];
    const int port = static_cast<int>(targets.size());
    targets[output] = {add_arrays(concat("y", port), type.element(), sizes_of(type.shape),
                                  Array::Role::output, port)};
  }
  if (node.op.record().tag == &type_tag<ops::LoopProgram>) {
    Import(*this, id).add_stages(targets);
  } else if (node.op.is<ops::Loop>()) {
    compute_scan(id, targets);
  } else {
    const Ids axes = axes_over(node.outputs[0].shape);
    Stage stage;
    set(stage, targets.at(0), axes, expression(outer_, id, axes), axes);
    program.stages = {stage};
  }
  if (program.name.empty()) program.name = node.op.name();
  program.prune();
}

}  // namespace tenon::detail::loops
