#include <set>

#include "op/lowering.hpp"
#include "ops/loops/loops.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::loops)&);

namespace detail::loops {
namespace {

/// The program of a node, with literals for its sizes.
Program sized_program(const ops::LoopProgram& op) {
  Program program = read_program(op.code).with_sizes(op.sizes);
  for (const Array& array : program.arrays) {
    for (const Id size : array.shape)
      require(program.integer_of(size).value_or(-1) >= 0, "the shape of ", array.name,
              " must be sizes");
  }
  return program;
}

/// The types of the inputs or of the outputs.
std::vector<TensorType> port_types(const Program& program, Array::Role role) {
  std::vector<TensorType> types;
  for (const Array& array : program.arrays) {
    if (array.role != role) continue;
    Shape shape;
    for (const Id size : array.shape) shape.push_back(number_of<std::int64_t>(program[size]));
    if (array.is_imaginary) {
      types.back().dtype = array.dtype == DType::f32 ? DType::c64 : DType::c128;
    } else {
      types.push_back({array.dtype, shape});
    }
  }
  return types;
}

/// Its open sizes are `sizes`, or else the elements of `deferred_sizes` if that is given.
std::vector<AnyValue> add_node_for(Graph& graph, Program program,
                                   const std::vector<AnyValue>& inputs,
                                   const std::vector<TensorType>& outputs, const Ints& sizes,
                                   const AnyValue& deferred_sizes) {
  std::set<int> read;
  for (const Stage& stage : program.stages) {
    for (const Id id : program.reached_from(stage.statements)) {
      const bool reads_input = program[id].kind == Value::Kind::read &&
                               program.arrays[program.array_of(id)].role == Array::Role::input;
      if (reads_input) read.insert(program.arrays[program.array_of(id)].port);
    }
  }
  std::vector<AnyValue> operands;
  for (Array& array : program.arrays) {
    if (array.role != Array::Role::input) continue;
    if (read.contains(array.port) && !array.is_imaginary) operands.push_back(inputs[array.port]);
    array.port = read.contains(array.port) ? static_cast<int>(operands.size()) - 1 : none;
  }

  Op op = ops::LoopProgram{write_program(program), sizes};
  if (deferred_sizes) {
    op = op.deferring("sizes");
    operands.push_back(deferred_sizes);
  }
  const NodeId id = graph.add_node(op, operands);
  for (int i = 0; i < std::ssize(outputs); ++i)
    graph.refine({id, i}, {outputs[i].dtype, outputs[i].shape});
  return graph.values(id);
}

}  // namespace

int port_count(const Program& program, Array::Role role) {
  const auto is_counted = [&](const Array& array) {
    return array.role == role && !array.is_imaginary;
  };
  return static_cast<int>(std::ranges::count_if(program.arrays, is_counted));
}

Program program_of(const Op& op) {
  return read_program(self<ops::LoopProgram>(op.descriptor()).code);
}

std::vector<Size> sizes_of_node(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (const auto* op = node.op.as<ops::LoopProgram>()) return {op->sizes.begin(), op->sizes.end()};
  return graph[node.inputs.back().node].op.as<Sizes>()->values;
}

std::vector<AnyValue> add_program(Graph& graph, Program program,
                                  const std::vector<AnyValue>& inputs,
                                  const std::vector<TensorType>& outputs,
                                  const std::vector<Size>& sizes) {
  const AnyValue open = sizes.empty() ? AnyValue() : sizes_value(graph, sizes, {std::ssize(sizes)});
  return add_node_for(graph, std::move(program), inputs, outputs, {}, open);
}

}  // namespace detail::loops

namespace ops {

using detail::loops::Array;

int LoopProgram::input_count() const {
  return port_count(detail::loops::read_program(code), Array::Role::input);
}
int LoopProgram::output_count() const {
  return port_count(detail::loops::read_program(code), Array::Role::output);
}

void LoopProgram::infer(Inference& types) const {
  const detail::loops::Program program = detail::loops::sized_program(*this);
  for (int i = 0; const TensorType& type : detail::loops::port_types(program, Array::Role::input))
    types.refine_input_type(i++, type);
  for (int i = 0; const TensorType& type : detail::loops::port_types(program, Array::Role::output))
    types.refine_output_type(i++, type);
}

void LoopProgram::lower(detail::Lowering& node) const {
  detail::LoopsCall call{
      std::make_shared<const detail::loops::Program>(detail::loops::read_program(code)),
      code,
      sizes,
      node.inputs(),
      {}};
  for (int i = 0; i < node.output_count(); ++i) call.outputs.push_back(node.output(i));
  const detail::loops::Program sized = call.program->with_sizes(sizes);
  for (const detail::loops::Stage& stage : sized.stages) call.flops += sized.work(stage.statements);
  node.emit(std::move(call));
}

bool LoopProgram::may_overwrite(int input) const {
  using namespace detail::loops;
  const Program p = read_program(code);
  if (p.stages.size() != 1 || p.stages[0].statements.size() != 1) return false;
  const Statement& statement = p.stages[0].statements[0];
  const auto is_own_element = [&](Id access) {
    return p[access].arguments == statement.axes &&
           std::ranges::equal(statement.axes, p.arrays[p.array_of(access)].shape, {},
                              [&](Id axis) { return p.count_of(axis); });
  };
  const auto is_safe = [&](Id read) {
    const Array& array = p.arrays[p.array_of(read)];
    return array.role == Array::Role::input && (array.port != input || is_own_element(read));
  };
  return input < input_count() && output_count() == 1 && !statement.adds &&
         p.stages[0].time == none && is_own_element(statement.place) &&
         std::ranges::all_of(p.reads_of(statement), is_safe);
}

std::vector<AnyValue> LoopProgram::compose(const std::vector<AnyValue>& inputs) const {
  if (inputs.empty()) throw NotKnown("it has no inputs");
  return expand_program(inputs[0].graph(), detail::loops::sized_program(*this), {}, inputs);
}

std::vector<AnyValue> LoopProgram::gradient(const Backward& node) const {
  const detail::loops::Program forward = detail::loops::read_program(code);
  const int count = port_count(forward, Array::Role::input);
  std::vector<AnyValue> inputs;
  std::vector<TensorType> outputs;
  detail::loops::Ids seeded;
  detail::loops::Ids wanted;
  for (int i = 0; i < count; ++i) {
    inputs.push_back(node.input(i));
    if (!node.wants(i)) continue;
    wanted.push_back(i);
    outputs.push_back(node.input(i).type());
  }
  for (int i = 0; i < node.output_count(); ++i) {
    if (!node.has_gradient(i)) continue;
    seeded.push_back(i);
    inputs.push_back(node.gradient(i));
  }
  const std::vector<AnyValue> results = detail::loops::add_node_for(
      node.graph(), adjoint_of(forward, seeded, wanted), inputs, outputs, sizes, node.input(count));
  std::vector<AnyValue> gradients(node.input_count());
  for (std::size_t i = 0; i < wanted.size(); ++i) gradients[wanted[i]] = results[i];
  return gradients;
}

}  // namespace ops
}  // namespace tenon
