/// Turns an indexed body into nodes.

#include <tenon/op/parse_signature.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/loops/loops.hpp"
#include "ops/loops/trace.hpp"

namespace tenon::detail {
namespace loops {
namespace {

/// Compact types have no arithmetic, so they are converted on the way in and out.
DType held_as(DType dtype) { return is_compact(dtype) ? compute_type(dtype) : dtype; }

void add_port(Trace& trace, const tenon::Port& declared, const TensorType& type, Array::Role role,
              int number, bool has_leading) {
  const DType dtype = held_as(type.element());
  Array array{std::string(declared.name), real_type(dtype), {}, role, number};
  for (int axis = 0; axis < type.shape.rank(); ++axis)
    array.shape.push_back(size_value(trace.program, trace.sizes, type.shape[axis].extent()));
  trace.ports.push_back({trace.program.add_array(array), is_complex(dtype), type.shape,
                         has_leading && parse_shape(declared.dims).has_ellipsis});
  array.is_imaginary = true;
  if (is_complex(dtype)) trace.program.add_array(array);
}

void add_ports(Trace& trace, const Signature& sig, const Ports& ports) {
  const DeclaredShape first = parse_shape(sig.outputs[0].dims);
  for (int i = 0; i < ports.input_count(); ++i)
    add_port(trace, sig.input(i), ports.input_type(i), Array::Role::input, i, first.has_ellipsis);
  for (int i = ports.output_count() - 1; i >= 0; --i) {
    const DType lane = compute_type(real_type(ports.output_type(i).element()));
    if (is_float(lane)) trace.default_real = lane;
  }
  for (int i = 0; i < ports.output_count(); ++i) {
    require(parse_shape(sig.output(i).dims).has_ellipsis == first.has_ellipsis,
            "either all its outputs have `...`, or none");
    add_port(trace, sig.output(i), ports.output_type(i), Array::Role::output, i, true);
  }
  const Ids shape = trace.program.arrays[trace.ports[ports.input_count()].array].shape;
  for (int axis = 0; first.has_ellipsis && axis < std::ssize(shape) - first.axes.size(); ++axis)
    trace.leading.push_back(trace.program.new_axis(shape[axis]));
  trace.open_loops = trace.leading;
}

void trace_element(Trace& trace, const IndexedBody& body) {
  Program& p = trace.program;
  const std::span outputs = std::span(trace.ports).last(body.sig.outputs.size());
  Ids axes = trace.leading;
  std::vector<Traced> index;
  for (int i = 0; i < body.rank; ++i) {
    axes.push_back(p.new_axis(p.arrays[outputs[0].array].shape[axes.size()]));
    index.push_back(traced(p, axes.back()));
  }
  const Arrays values = body.call(body.descriptor, index.data());

  // Outputs share their further axes where they can, and so share loops.
  std::map<std::pair<std::size_t, Id>, Id> further_axes;
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const Ids shape = p.arrays[outputs[k].array].shape;
    for (std::size_t i = 0; i < axes.size(); ++i)
      trace.require_equal(shape[i], p.count_of(axes[i]), "the outputs' first axes");
    Ids all = axes;
    std::vector<Traced> further;
    for (std::size_t i = axes.size(); i < shape.size(); ++i) {
      all.push_back(further_axes.try_emplace({i, shape[i]}, p.new_axis(shape[i])).first->second);
      further.push_back(traced(p, all.back()));
    }
    require(values[k].axes().empty() || values[k].axes().size() == further.size(), "output ",
            p.arrays[outputs[k].array].name, " lists ", further.size(),
            " axes more than `index` has, but gets an array of ", values[k].axes().size(),
            ": subscript it");
    std::vector<Traced> position = index;
    position.insert(position.end(), further.begin(), further.end());
    trace.write(trace.results, trace.places(outputs[k], position, {}),
                trace.aligned(values[k], further), false, all);
  }
}

/// Results that need only the current step of the last scan join its loop, so that it need not keep
/// the other steps.
void add_results(Program& p, const std::vector<Statement>& results) {
  const auto can_join = [&](const Statement& result) {
    const Stage& scan = p.stages.back();
    const Id step = scan.backwards ? scan.time : p.apply(Primitive::add, {scan.time, p.integer(1)});
    const auto is_ready = [&](Id read) {
      const auto writes_it = [&](const Statement& each) {
        return p.array_of(each.place) == p.array_of(read);
      };
      return std::ranges::none_of(scan.statements, writes_it) || p[read].arguments[0] == step;
    };
    return contains(result.axes, scan.time) && std::ranges::all_of(p.reads_of(result), is_ready);
  };
  if (p.stages.empty() || p.stages.back().time == none || !std::ranges::all_of(results, can_join))
    p.stages.emplace_back();
  std::ranges::copy(results, std::back_inserter(p.stages.back().statements));
  p.prune();
}

/// True if the program only gives each element of one output from a few reads. As plain operators
/// it can be tiled, and can fuse into a contraction. A stencil is not plain: its shifted reads
/// would each be a copy.
bool is_plain(const Program& p, const Ports& ports) {
  if (p.stages.size() != 1 || ports.output_count() != 1 || p.stages[0].statements[0].adds)
    return false;
  std::map<std::tuple<int, std::size_t, Ids>, Id> positions;
  for (const Id id : p.reached_from(p.stages[0].statements)) {
    const Value& value = p[id];
    if (value.kind == Value::Kind::reduce ||
        std::ranges::any_of(value.boundaries,
                            [](Boundary rule) { return rule != Boundary::checked; }))
      return false;
    for (std::size_t i = 0; value.kind == Value::Kind::read && i < value.arguments.size(); ++i) {
      const Id position = value.arguments[i];
      const Id first =
          positions.try_emplace({value.number, i, p.axes_of(position)}, position).first->second;
      if (first != position && !p.is_fixed(position)) return false;
    }
  }
  return true;
}

/// A position that is plainly wrong is refused when the node is added.
void check_fixed_positions(const Program& p) {
  for (const Stage& stage : p.stages) {
    for (const Id id : p.reached_from(stage.statements)) {
      if (p[id].kind != Value::Kind::read) continue;
      const Array& array = p.arrays[p.array_of(id)];
      for (std::size_t i = 0; i < array.shape.size(); ++i) {
        const std::optional<std::int64_t> position = p.integer_of(p[id].arguments[i]);
        const std::optional<std::int64_t> size = p.integer_of(array.shape[i]);
        if (position && size && p[id].boundaries[i] <= Boundary::strict && *size > 0 &&
            (*position < -*size || *position >= *size))
          fail("position ", *position, " is out of range for axis ", i, " of ", array.name,
               ", which has size ", *size);
      }
    }
  }
}

}  // namespace
}  // namespace loops

void compose_indexed(const IndexedBody& body, const Ports& ports,
                     const std::vector<AnyValue>& inputs, std::vector<AnyValue>& outputs) {
  loops::Trace trace;
  loops::Program& program = trace.program;
  program.name = body.sig.name;
  loops::add_ports(trace, body.sig, ports);
  if (body.rank >= 0) {
    loops::trace_element(trace, body);
  } else {
    trace.scatters = true;
    body.call(body.descriptor, nullptr);
  }
  loops::add_results(program, trace.results);
  loops::check_fixed_positions(program);

  Graph& graph = inputs[0].graph();
  std::vector<AnyValue> operands;
  for (const AnyValue& input : inputs)
    operands.push_back(cast(input, loops::held_as(input.dtype())));
  if (loops::is_plain(program, ports)) {
    outputs = loops::expand_program(graph, program, trace.sizes, operands);
  } else {
    std::vector<TensorType> types;
    for (int i = 0; i < ports.output_count(); ++i)
      types.push_back({loops::held_as(ports.output_type(i).element()), ports.output(i)});
    outputs = loops::add_program(graph, std::move(program), operands, types, trace.sizes);
  }
  for (int i = 0; i < ports.output_count(); ++i)
    outputs[i] = cast(outputs[i], ports.output_type(i).element());
}

}  // namespace tenon::detail
