#include "io/cpp/nodes.hpp"

#include <tenon/pass/memory_plan.hpp>

#include "ahead/calls.hpp"
#include "ahead/nest.hpp"
#include "graph/infer.hpp"
#include "io/cpp/history.hpp"
#include "op/body.hpp"
#include "op/lowering.hpp"
#include "ops/control/control.hpp"

namespace tenon::detail::cpp {
namespace {

using kernels::ahead::print_copy;
using kernels::ahead::refuse;

std::vector<Address> addresses_of(std::span<const Operand> operands) {
  std::vector<Address> addresses;
  for (const Operand& each : operands) addresses.push_back(each.address);
  return addresses;
}

/// Whether a node is a History whose window goes to nothing but the engine calls of `reader`.
bool is_history_of(const Graph& graph, NodeId id, NodeId reader) {
  if (!graph[id].op.is<ops::History>()) return false;
  const std::vector<Graph::Reader> readers = graph.readers({id});
  return readers.size() == 1 && readers[0].node == reader &&
         body_of(graph[reader].op, graph.registry()) == Body::engine &&
         std::ranges::count(graph.outputs(), Entry{id}, &Graph::Output::entry) == 0;
}

/// Prints one node. Its bodies work in its scratch space.
class NodePrinter {
 public:
  NodePrinter(Code& code, const Graph& graph, NodeId id,
              RecycledVector<std::optional<Operand>> inputs, RecycledVector<Operand> outputs,
              std::int64_t start)
      : code_(code),
        graph_(graph),
        id_(id),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        scratch_(start),
        work_(inputs_, outputs_, scratch_, calls_, graph.registry().limits()) {}

  /// `waiting` is a History that has not been printed yet, and that only this node reads.
  std::int64_t print(const std::optional<HistoryCall>& waiting) && {
    const Op& op = graph_[id_].op;
    if (const auto* branch = op.as<ops::If>()) {
      print_branches(*branch);
    } else if (const auto* loop = op.as<ops::Loop>()) {
      print_loop(*loop);
    } else if (const auto* tiled = op.as<ops::Tiled>()) {
      print_tiles(*tiled);
    } else if (op.is<ops::History>()) {
      announce();
      print_history(code_, history());
    } else {
      print_calls(op, waiting);
    }
    return std::max(scratch_.end(), bodies_end_);
  }

  /// For a History node.
  HistoryCall history() const {
    return {*graph_[id_].op.as<ops::History>(), work_.input(0), work_.input(1), work_.input(2),
            outputs_[0]};
  }

 private:
  void print_calls(const Op& op, const std::optional<HistoryCall>& waiting) {
    const Body body = body_of(op, graph_.registry());
    if (body == Body::kernel) refuse("an operator that is a compiled kernel");
    if (body == Body::none || body == Body::composition)
      refuse("an operator whose attributes depend on data");
    work_.lower(op, inputs_, outputs_);
    if (!waiting) return flush();
    announce();
    if (print_history_in_place(code_, *waiting, calls_, scratch_)) return;
    print_history(code_, *waiting);
    for (const Call& call : calls_) print_call(code_, call, scratch_);
  }

  /// Says whose the next statements are.
  void announce() {
    code_.node = to_string(graph_[id_]);
    code_.body.line("// ", kernels::ahead::escaped(code_.node, false));
  }

  void flush() {
    if (!calls_.empty()) announce();
    for (const Call& call : std::exchange(calls_, {})) print_call(code_, call, scratch_);
  }

  void print_body(const Graph& body, std::span<const Operand> arguments,
                  std::span<const Operand> results) {
    flush();
    const Boundary boundary{addresses_of(arguments), addresses_of(results)};
    bodies_end_ = std::max(bodies_end_, print_nodes(code_, body, boundary, scratch_.end()));
    code_.node = to_string(graph_[id_]);
  }

  Operand temporary_like(const Graph& body, Entry entry) {
    const TensorType& type = body.type(entry);
    if (!type.is_static()) refuse("a body whose sizes vary");
    return work_.temporary(type.element(), type.shape.sizes());
  }

  /// The operand, moved by `bytes` for each count of a variable of the printed code.
  Operand moving(Operand operand, const std::string& counter, std::int64_t bytes) {
    operand.address = code_.add_buffer(
        concat("at<u8>(", code_.pointer(operand), ", ", counter, " * ", bytes, ")"));
    return operand;
  }

  void print_branches(const ops::If& op) {
    const RecycledVector<Operand> arguments = work_.inputs();
    announce();
    code_.body.line("if (*", code_.pointer(arguments[0]), ") {");
    for (const Subgraph* branch : {&op.then_branch, &op.else_branch}) {
      if (branch == &op.else_branch) code_.body.line("} else {");
      if (try_specialise(*branch, graph_.ports(id_))) {
        print_body(**branch, std::span(arguments).last((*branch)->inputs().size()), outputs_);
      } else {
        code_.fail_if("true", "the branch that was taken is invalid for its inputs");
      }
    }
    code_.body.line("}");
  }

  /// The body may overwrite the carried values that it is given, so it gets copies.
  void print_loop(const ops::Loop& op) {
    const Graph& body = *op.body;
    const RecycledVector<Operand> given = work_.inputs();
    // Loops that are nested have their scratch space at different places.
    const std::string trip = concat("trip", scratch_.end());
    std::vector<Operand> arguments{work_.temporary(DType::i64, {})};
    arguments.insert(arguments.end(), given.begin() + loop_controls, given.end());
    std::vector<Operand> results{temporary_like(body, body.outputs()[0].entry)};
    require(results[0].size() == 1, "its body's condition must have one element");
    work_.copy(reshaped(given[0], results[0].shape), results[0]);
    std::optional<std::int64_t> length;
    for (int i = 0; i < std::ssize(outputs_); ++i) {
      if (i >= op.carried) {
        length = outputs_[i].shape[0];
        results.push_back(
            moving(outputs_[i], trip, outputs_[i].strides[0] * size_of(outputs_[i].dtype)));
        continue;
      }
      results.push_back(temporary_like(body, body.outputs()[body_controls + i].entry));
      Operand& current = arguments[body_controls + i];
      if (results.back().shape != current.shape) refuse("a body whose sizes vary");
      current = work_.temporary(current.dtype, current.shape);
      work_.copy(given[loop_controls + i], current);
    }
    flush();

    announce();
    Source& source = code_.body;
    const std::string wrong_length = concat("it must run ", length.value_or(0), " iterations");
    source.line("{");
    source.line("i64 ", trip, " = 0;");
    source.line("for (const i64 limit = *", code_.pointer(given[1]), "; *",
                code_.pointer(results[0]), " && ", trip, " < limit; ++", trip, ") {");
    if (length) code_.fail_if(concat(trip, " >= ", *length), wrong_length);
    source.line("*", code_.pointer(arguments[0]), " = ", trip, ";");
    print_body(body, arguments, results);
    for (int i = body_controls; i < body_controls + op.carried; ++i)
      print_copy(code_, {results[i], arguments[i]});
    source.line("}");
    if (length) code_.fail_if(concat(trip, " != ", *length), wrong_length);
    source.line("}");
    for (int i = 0; i < op.carried; ++i)
      print_copy(code_, {arguments[body_controls + i], outputs_[i]});
  }

  void print_tiles(const ops::Tiled& op) {
    std::vector<Operand> sums(outputs_.size());
    for (int i = 0; i < op.output_count(); ++i) {
      if (op.output_axes[i] >= 0) continue;
      const DType lane = compute_type(outputs_[i].dtype);
      sums[i] = work_.temporary(lane == DType::f32 ? DType::f64 : lane, outputs_[i].shape);
      kernels::ahead::print_zeros(code_, sums[i]);
    }
    const std::int64_t whole = op.size - op.size % op.step;
    print_parts(op, *op.body, {0, whole}, op.step, sums);
    if (whole < op.size) print_parts(op, *op.rest, {whole, op.size}, op.size - whole, sums);
    for (int i = 0; i < op.output_count(); ++i) {
      if (op.output_axes[i] < 0) work_.copy(sums[i], outputs_[i]);
    }
    flush();
  }

  /// A loop over the parts of one length.
  void print_parts(const ops::Tiled& op, const Graph& body,
                   std::pair<std::int64_t, std::int64_t> range, std::int64_t length,
                   const std::vector<Operand>& sums) {
    const std::string start = concat("start", scratch_.end());
    const auto part_of = [&](const Operand& whole, std::int64_t axis) {
      return sliced(moving(whole, start, whole.strides[axis] * size_of(whole.dtype)), axis, 0,
                    length);
    };
    code_.body.line("for (i64 ", start, " = ", range.first, "; ", start, " < ", range.second, "; ",
                    start, " += ", length, ") {");
    RecycledVector<Operand> arguments = work_.inputs();
    for (int i = 0; i < op.input_count(); ++i) {
      if (op.input_axes[i] < 0) continue;
      arguments[i] = temporary_like(body, {body.inputs()[i]});
      work_.copy(part_of(work_.input(i), op.input_axes[i]), arguments[i]);
    }
    std::vector<Operand> results;
    for (const Graph::Output& each : body.outputs())
      results.push_back(temporary_like(body, each.entry));
    print_body(body, arguments, results);
    for (int i = 0; i < op.output_count(); ++i) {
      if (op.output_axes[i] >= 0) {
        work_.copy(results[i], part_of(outputs_[i], op.output_axes[i]));
      } else {
        work_.map(Traced::input(0, sums[i].dtype) + Traced::input(1, results[i].dtype),
                  std::array{sums[i], results[i]}, sums[i]);
      }
    }
    flush();
    code_.body.line("}");
  }

  Code& code_;
  const Graph& graph_;
  NodeId id_;
  RecycledVector<std::optional<Operand>> inputs_;
  RecycledVector<Operand> outputs_;
  Scratch scratch_;
  RecycledVector<Call> calls_;
  Lowering work_;
  std::int64_t bodies_end_ = 0;
};

}  // namespace

std::int64_t print_nodes(Code& code, const Graph& graph, const Boundary& boundary,
                         std::int64_t start) {
  const auto& plan = graph.analysis<MemoryPlan>();
  start = round_up(start, alignment);
  const auto operand_of = [&](Entry entry) {
    const TensorType& type = graph.type(entry);
    if (!type.is_static()) refuse(concat("a tensor of ", type, ", whose sizes depend on data,"));
    Operand operand{{}, type.element(), type.shape.sizes()};
    switch (const auto [space, where] = plan.placements[graph.entry_index(entry)]; space) {
      using enum Placement::Space;
      case input: operand.address = boundary.inputs.at(where); break;
      case output: operand.address = boundary.outputs.at(where); break;
      case variable: operand.address = boundary.variables.at(where); break;
      case constant:
        return constant_operand(graph[static_cast<NodeId>(where)].op.as<Constant>()->value);
      case arena: operand.address = {Code::arena, start + where}; break;
      case unplanned: refuse("a tensor whose sizes depend on data");
    }
    return operand;
  };

  const std::int64_t scratch = checked_add(start, plan.arena_bytes);
  std::int64_t end = scratch;
  std::vector<NodeId> order = graph.order();
  std::erase_if(order, [&](NodeId id) { return graph[id].is_leaf(); });
  std::optional<HistoryCall> waiting;
  const auto print_node = [&](std::size_t i) {
    const NodeId id = order[i];
    RecycledVector<std::optional<Operand>> inputs;
    RecycledVector<Operand> outputs;
    for (const Entry each : graph[id].inputs)
      inputs.push_back(each ? std::optional(operand_of(each)) : std::nullopt);
    for (int k = 0; k < std::ssize(graph[id].outputs); ++k) outputs.push_back(operand_of({id, k}));
    NodePrinter printer(code, graph, id, inputs, outputs, scratch);
    if (i + 1 < order.size() && is_history_of(graph, id, order[i + 1])) {
      waiting = printer.history();
    } else {
      end = std::max(end, std::move(printer).print(std::exchange(waiting, {})));
    }
  };
  for (std::size_t i = 0; i < order.size(); ++i)
    within([&] { return to_string(graph[order[i]]); }, [&] { print_node(i); });
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    const Operand result = operand_of(graph.outputs()[i].entry);
    if (result.address != boundary.outputs[i])
      print_copy(code, {result, {boundary.outputs[i], result.dtype, result.shape}});
  }
  return end;
}

}  // namespace tenon::detail::cpp
