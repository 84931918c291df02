/// Prints a loop program as a GPU's printer would for a grid of one thread.

#include "ahead/calls.hpp"
#include "ahead/nest.hpp"
#include "print/stages.hpp"
#include "print/steps_of_scan.hpp"

namespace tenon::detail::kernels::ahead {
namespace {

using Lifetimes = std::vector<loops::Lifetime>;

void print_stage(Source& step, const loops::Program& p, const Lifetimes& lifetimes,
                 const loops::Stage& stage) {
  const print::LoopKernel kernel{stage};
  print::ValuePrinter values(p, kernel, lifetimes);
  print::StatementPrinter statements(p, kernel, values);
  for (const loops::Id access : loops::accesses_of(p, stage))
    values.compute(p.arrays[p.array_of(access)].shape);
  if (stage.time == loops::none) {
    statements.print(stage.statements);
  } else {
    print::print_scan(p, kernel, lifetimes, values, statements);
  }
  step.line("{");
  step.include(values.source);
  step.line("}");
}

Operand memory_of(const loops::Program& p, const loops::Array& array, const LoopsCall& call,
                  Scratch& scratch) {
  if (array.role == loops::Array::Role::input) return call.inputs[array.port];
  if (array.role == loops::Array::Role::output) return call.outputs[array.port];
  std::int64_t count = 1;
  for (const loops::Id size : array.shape)
    count = checked_multiply(count, print::value_on_host(p, size, {}));
  return {scratch.allocate(checked_multiply(count, size_of(array.dtype))), array.dtype, {count}};
}

}  // namespace

void print_loop_program(Code& code, const LoopsCall& call, Scratch& scratch) {
  loops::Program p = call.program->with_sizes(call.sizes);
  Lifetimes lifetimes = print::optimise_for_printing(p);
  std::vector<loops::Stage> stages;
  for (loops::Stage stage : p.stages) {
    for (loops::Statement& each : stage.statements) print::sum_in_place(p, each, {}, stage.time);
    const loops::Stage merges = print::widen_sums(p, lifetimes, stage);
    std::ranges::copy(stage.time == loops::none ? print::groups_of(stage) : std::vector{stage},
                      back_inserter(stages));
    std::ranges::copy(print::groups_of(merges), back_inserter(stages));
  }

  Source step;
  std::set<int> used;
  step.line("Fault fault;");
  for (const loops::Stage& stage : stages) {
    print_stage(step, p, lifetimes, stage);
    for (const loops::Id access : loops::accesses_of(p, stage)) used.insert(p.array_of(access));
  }
  step.line("return !fault.has_happened;");

  std::vector<Operand> operands(p.arrays.size());
  for (int i = 0; i < std::ssize(p.arrays); ++i) {
    const loops::Array& array = p.arrays[i];
    if (array.role != loops::Array::Role::output && !used.contains(i)) continue;
    if (is_compact(array.dtype)) refuse(concat("a body on elements of ", array.dtype));
    const Operand memory = memory_of(p, array, call, scratch);
    if (array.role != loops::Array::Role::input && !lifetimes[i].is_covered)
      print_zeros(code, memory);
    operands[i] = {code.resident(memory), array.dtype};
    if (array.is_imaginary) operands[i].address.offset += size_of(array.dtype);
  }
  code.call(step, operands, "an index is out of range, or a reduction has no terms");
}

}  // namespace tenon::detail::kernels::ahead
