#include "io/cpp/model.hpp"

#include "core/limits.hpp"
#include "op/attributes.hpp"
#include "op/views.hpp"
#include "runtime/interface.hpp"
#include "runtime/stages.hpp"
#include "runtime/streaming/causal.hpp"

namespace tenon::detail::cpp {
namespace {

/// The back end only folds constants.
CompileOptions for_printing() { return {cpu({.threads = 1})}; }

void check_fixed_inputs(const Graph& graph, const std::string& axis) {
  const auto is_fixed = [&](const Dim& dim) {
    return dim.known() || (!axis.empty() && dim.name() == axis);
  };
  for (const auto& [name, type] : input_types(graph)) {
    require(type.dtype && type.shape.has_rank() && std::ranges::all_of(type.shape, is_fixed),
            "input ", in_quotes(name), " is ", type,
            ", but printed code needs fixed sizes: give --shape, or in C++ refine the input");
  }
}

}  // namespace

PrintedModel::PrintedModel(Graph graph, const CppOptions& options)
    : input_count(graph.inputs().size()) {
  check_fixed_inputs(graph, options.axis);
  const Limits limits = graph.registry().limits();
  Source& source = code.body;
  if (options.axis.empty()) {
    print_function("run_once", std::move(graph));
    source.line(
        "const char* run(const void* const* ports, i64 /*frames*/, u8* state, u8* arena) {");
    source.line("return run_once(ports, state, arena);");
    source.line("}");
  } else {
    print_stream(std::move(graph), options);
  }
  source.line("");
  source.line("void start(u8* state) {");
  source.line("__builtin_memset(state, 0, ", state_bytes, ");");
  source.include(initialisation_);
  source.line("}");
  check_limit(limits, &Limits::memory_bytes, checked_add(state_bytes, arena_bytes));
}

Address PrintedModel::place_of_variable(const Node& variable) {
  if (const auto known = variables_.find(variable.name); known != variables_.end())
    return known->second;
  const TensorType& type = variable.outputs[0];
  require(type.is_static(), variable, ": its shape and type must be known, but it is ", type);
  const Address address{Code::state, state_bytes};
  state_bytes = round_up(checked_add(state_bytes, type.byte_size()), alignment);
  const Tensor& initial = variable.op.as<Variable>()->initial;
  const auto is_zero = [](std::byte each) { return each == std::byte{}; };
  if (initial && !std::all_of(initial.data(), initial.data() + initial.byte_size(), is_zero)) {
    initialisation_.line("__builtin_memcpy(state + ", address.offset, ", ",
                         code.pointer(constant_operand(initial)), ", ", initial.byte_size(), ");");
  }
  return variables_[variable.name] = address;
}

/// An input beyond the model's own is a stream's position, which the state starts with.
void PrintedModel::print_function(const std::string& name, Graph graph) {
  graph = plan_memory(prepare(std::move(graph), for_printing()));
  ports = input_types(graph);
  ports.resize(input_count);
  std::ranges::copy(output_types(graph), back_inserter(ports));

  Boundary boundary;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    (i < input_count ? boundary.inputs : boundary.outputs)
        .push_back(code.add_buffer(concat("ports[", i, "]")));
  }
  boundary.inputs.push_back({Code::state});
  for (const NodeId id : graph.variables())
    boundary.variables.push_back(place_of_variable(graph[id]));

  code.body.line("const char* ", name, "(const void* const* ports, u8* state, u8* arena) {");
  arena_bytes = std::max(arena_bytes, round_up(print_nodes(code, graph, boundary, 0), alignment));
  code.body.line("return nullptr;");
  code.body.line("}");
  code.body.line("");
}

/// `ahead/headers/stream.hpp` runs the functions that this prints.
void PrintedModel::print_stream(Graph graph, const CppOptions& options) {
  require(options.block > 0, "a block must have at least one step, got ", options.block);
  graph = prepare_for_blocks(std::move(graph), for_printing());
  stride = stride_of(graph, options.axis);
  const std::int64_t longest = ceil_div(options.block, stride);
  block = checked_multiply(longest, stride);
  const BlockGraph open = for_blocks(graph, {options.axis, stride, longest, true});
  for (const SignalAxis& each : open.axes) axes.push_back(each.axis);

  std::vector<std::int64_t> lengths{open.recurrence_start ? 1 : longest};
  while (lengths.back() < longest) lengths.push_back(std::min(2 * lengths.back(), longest));
  for (const std::int64_t frames : lengths) {
    Graph fixed = open.graph;
    for (std::size_t i = 0; i < input_count; ++i) {
      Shape shape = fixed.type({fixed.inputs()[i]}).shape;
      if (axes[i] >= 0) shape[axes[i]] = frames * stride;
      fixed.refine({fixed.inputs()[i]}, {{}, shape});
    }
    print_function(concat("run_", frames), std::move(fixed));
  }

  Source& source = code.body;
  source.line("const char* run(const void* const* ports, i64 frames, u8* state, u8* arena) {");
  source.line("static constexpr Track tracks[] = {");
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const TensorType& type = ports[i].type;
    const std::int64_t rows = axes[i] < 0 ? 0 : type.shape.slice(0, axes[i]).element_count();
    source.line("{", rows, ", ", rows > 0 ? type.byte_size() / rows / longest : 0, ", ",
                arena_bytes, "},");
    if (rows > 0) arena_bytes = round_up(checked_add(arena_bytes, type.byte_size()), alignment);
  }
  source.line("};");
  const auto entry = [](std::int64_t frames) { return concat("{", frames, ", run_", frames, "}"); };
  source.line("static constexpr Block blocks[] = {", join(lengths, ", ", entry), "};");
  source.line("return stream(ports, ", input_count, ", tracks, blocks, ",
              open.recurrence_start.value_or(0), ", frames, state, arena);");
  source.line("}");
}

}  // namespace tenon::detail::cpp
