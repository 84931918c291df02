#include "cuda/map_program.hpp"

#include "engine/registers.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

using Kind = Operation::Kind;

std::int16_t field(std::int64_t number) {
  require(number == static_cast<std::int16_t>(number), "the formula is too long for CUDA");
  return static_cast<std::int16_t>(number);
}

/// In that order neither has to be moved.
void put_accumulator_first_and_literal_second(Operation& operation) {
  if (operation.primitive != Primitive::add && operation.primitive != Primitive::mul) return;
  auto& [a, b, unused] = operation.sources;
  if (b == Operation::accumulator || a < Operation::accumulator) std::swap(a, b);
}

class Assembler {
 public:
  explicit Assembler(const MapCall& call)
      : call_(call),
        code_(call.formula.code),
        readers_(count_readers(call.formula)),
        places_(code_.size()) {}

  MapProgram run(MapProgram::Loads loads) && {
    std::vector<int> computed;
    for (int value = 0; value < std::ssize(code_); ++value) {
      const Primitive primitive = code_[value].primitive;
      if (readers_[value] == 0) continue;
      if (primitive == Primitive::load && loads == MapProgram::Loads::first) place(value);
      if (arity(primitive) > 0) computed.push_back(value);
    }
    const std::span<const int> results = call_.formula.results;
    for (std::size_t i = 0; i < computed.size(); ++i) {
      const bool is_last = i + 1 == computed.size();
      compute(computed[i], is_last ? results.first(1) : arguments_of(code_[computed[i + 1]]));
    }
    for (const int result : results) place(result);
    for (int output = 0; output < std::ssize(results); ++output) store(output);

    std::vector<Operation>& code = program_.code;
    for (std::size_t i = 0; i + 1 < code.size(); ++i) {
      code[i].awaits = code[i].kind == Kind::load && code[i + 1].kind != Kind::load;
    }
    return std::move(program_);
  }

 private:
  std::int16_t take_slot() {
    if (free_slots_.empty()) return field(program_.slots++);
    const std::int16_t slot = free_slots_.back();
    free_slots_.pop_back();
    return slot;
  }

  /// Where a value is. A load or a literal gets its place when it is first asked for.
  std::int16_t place(int value) {
    std::optional<std::int16_t>& known = places_[value];
    if (known) return *known;
    const Instruction& instruction = code_[value];
    if (instruction.primitive == Primitive::literal) {
      program_.literals.push_back(instruction.bits);
      return known.emplace(field(Operation::accumulator - std::ssize(program_.literals)));
    }
    program_.code.push_back({.kind = Kind::load,
                             .lane = instruction.lane,
                             .slot = take_slot(),
                             .view = field(instruction.arguments[0])});
    return known.emplace(program_.code.back().slot);
  }

  /// The source for one of a value's readers. Its slot is free after the last.
  std::int16_t read(int value) {
    const std::int16_t source = place(value);
    if (--readers_[value] == 0 && source >= 0) free_slots_.push_back(source);
    return value == in_accumulator_ ? Operation::accumulator : source;
  }

  /// The value needs no slot if its only reader is the next operation, whose arguments are `next`.
  void compute(int value, std::span<const int> next) {
    const Instruction& instruction = code_[value];
    const std::span<const int> arguments = arguments_of(instruction);
    Operation operation{Kind::compute, instruction.primitive, instruction.lane,
                        code_[arguments[0]].lane, instruction.through};
    // All loads first, so that none takes a slot that this operation has yet to read.
    for (const int argument : arguments) place(argument);
    for (std::size_t i = 0; i < arguments.size(); ++i) operation.sources[i] = read(arguments[i]);
    put_accumulator_first_and_literal_second(operation);
    if (readers_[value] > std::ranges::count(next, value)) operation.slot = take_slot();
    places_[value] = operation.slot == Operation::no_slot ? Operation::accumulator : operation.slot;
    in_accumulator_ = value;
    program_.code.push_back(operation);
  }

  void store(int output) {
    const int value = call_.formula.results[output];
    program_.code.push_back({.kind = Kind::store,
                             .lane = code_[value].lane,
                             .sources = {read(value)},
                             .slot = take_slot(),
                             .view = field(std::ssize(call_.inputs) + output)});
    free_slots_.push_back(program_.code.back().slot);
    in_accumulator_ = value;
  }

  const MapCall& call_;
  const RecycledVector<Instruction>& code_;
  std::vector<int> readers_;
  std::vector<std::optional<std::int16_t>> places_;
  std::vector<std::int16_t> free_slots_;
  int in_accumulator_ = -1;
  MapProgram program_;
};

}  // namespace

MapProgram assemble(const MapCall& call, MapProgram::Loads loads) {
  return Assembler(call).run(loads);
}

}  // namespace tenon::detail::kernels::cuda
