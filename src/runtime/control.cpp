#include "runtime/control.hpp"

#include "core/limits.hpp"
#include "graph/infer.hpp"
#include "ops/control/control.hpp"

namespace tenon::detail {
namespace {

template <class T>
T read(const Peek& peek, const Frame& frame) {
  return *reinterpret_cast<const T*>(peek(frame));
}

void check_fit(const TensorType& given, const Operand& place) {
  const TensorType planned{place.dtype, place.shape};
  require(given.admits(planned), "its subgraph gives ", given, " where ", planned, " is needed");
}

std::vector<Task> lower_branch(const Subgraph& branch, const Lowering& node,
                               const LowerBody& lower_body) {
  std::vector<std::optional<TensorType>> types;
  for (const Operand& input : node.inputs())
    types.emplace_back(TensorType{input.dtype, input.shape});
  try {
    const Graph typed = specialise(branch, Ports(types, {}));
    for (int i = 0; i < node.output_count(); ++i) {
      check_fit(typed.type(typed.outputs()[i].entry), node.output(i));
    }
  } catch (const Error& error) {
    return {
        {"the branch that was taken", {[error](const Frame& /*frame*/) { fail(error.what()); }}}};
  }
  std::vector<Address> inputs, outputs;
  const int first = node.input_count() - static_cast<int>(branch->inputs().size());
  for (int i = first; i < node.input_count(); ++i) inputs.push_back(node.input(i).address);
  for (int i = 0; i < node.output_count(); ++i) outputs.push_back(node.output(i).address);
  return lower_body(*branch, inputs, outputs);
}

/// A Loop made ready to run.
struct LoopStep {
  Peek starts;
  Peek limit;
  Limits limits;
  /// Empty if the body never breaks, so that a device need not be waited for.
  Peek goes_on{};
  Step begin{};
  std::vector<Task> body{};
  std::vector<PartStep> stack{};
  /// The length that the stacks were planned with.
  std::int64_t length = 0;
  Step advance{};

  void operator()(const Frame& frame) const {
    const auto most = read<std::int64_t>(limit, frame);
    begin(frame);
    std::int64_t trip = 0;
    for (bool go = read<bool>(starts, frame); go && trip < most; ++trip) {
      check_limit(limits, &Limits::loop_trips, goes_on ? trip + 1 : most);
      require(stack.empty() || trip < length, "it must stop after ", length, " iterations");
      for (const Task& task : body) task.run(frame);
      for (const PartStep& store : stack) store(frame, trip);
      advance(frame);
      go = !goes_on || read<bool>(goes_on, frame);
    }
    require(stack.empty() || trip == length, "it ran ", trip, " iterations, not ", length);
  }
};

}  // namespace

Step branch_step(const ops::If& op, const Lowering& node, const MakePeek& peek,
                 const LowerBody& lower_body) {
  const Peek condition = peek(node.input(0));
  return [condition, then_tasks = lower_branch(op.then_branch, node, lower_body),
          else_tasks = lower_branch(op.else_branch, node, lower_body)](const Frame& frame) {
    for (const Task& task : read<bool>(condition, frame) ? then_tasks : else_tasks) task.run(frame);
  };
}

Step loop_step(const ops::Loop& op, const Lowering& node, StepBuilder& work, const MakePeek& peek,
               const LowerBody& lower_body, const Limits& limits) {
  const Graph& body = *op.body;
  LoopStep loop{peek(node.input(0)), peek(node.input(1)), limits};
  const Operand trip = work->temporary(DType::i64, {});
  std::vector<Address> inputs{trip.address};
  for (int i = 0; loop_controls + i < node.input_count(); ++i) {
    inputs.push_back((i < op.carried ? node.output(i) : node.input(loop_controls + i)).address);
  }
  std::vector<Operand> results;
  std::vector<Address> outputs;
  for (const Graph::Output& output : body.outputs()) {
    const TensorType& type = body.type(output.entry);
    results.push_back(work->temporary(type.element(), type.shape.sizes()));
    outputs.push_back(results.back().address);
  }
  if (!never_breaks(body)) loop.goes_on = peek(results[0]);
  const std::span slices = std::span(results).subspan(body_controls);

  work->copy(constant_operand(Tensor(DType::i64, {})), trip);
  for (int i = 0; i < op.carried; ++i) work->copy(node.input(loop_controls + i), node.output(i));
  loop.begin = work.take();

  for (int i = op.carried; i < node.output_count(); ++i) {
    const Operand& stack = node.output(i);
    require(loop.stack.empty() || loop.length == stack.shape[0], "its stacks differ in length");
    loop.length = stack.shape[0];
    work->copy(slices[i], StepBuilder::moving_part(stack, 0, 1));
    loop.stack.push_back(work.take_along(stack, 0));
  }

  for (int i = 0; i < op.carried; ++i) {
    check_fit({slices[i].dtype, slices[i].shape}, node.output(i));
    check_fit({slices[i].dtype, slices[i].shape}, node.input(loop_controls + i));
    work->copy(slices[i], node.output(i));
  }
  work->map(Traced::input(0, DType::i64) + 1, std::array{trip}, trip);
  loop.advance = work.take();

  // Last, since it takes all the scratch space that is left.
  loop.body = lower_body(body, inputs, outputs);
  return loop;
}

}  // namespace tenon::detail
