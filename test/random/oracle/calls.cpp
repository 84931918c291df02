#include "calls.hpp"

#include <algorithm>

#include "windows.hpp"

namespace tenon::test {
namespace {

using detail::Instruction;
using detail::Operand;
using detail::parts_of;

/// The offsets of the operand's real numbers, in units of their size.
std::vector<std::int64_t> number_offsets(const Operand& operand) {
  std::vector<std::int64_t> elements = offsets_of(operand.shape, operand.strides);
  if (!is_complex(operand.dtype)) return elements;
  std::vector<std::int64_t> parts;
  for (const std::int64_t offset : elements) {
    parts.push_back(2 * offset);
    parts.push_back(2 * offset + 1);
  }
  return parts;
}

Interval literal_of(const Instruction& instruction) {
  if (instruction.lane == DType::f32) return Interval::of_real(instruction.literal<float>());
  if (instruction.lane == DType::f64) return Interval::of_real(instruction.literal<double>());
  return Interval::of_integer(instruction.literal<std::int64_t>(), instruction.lane);
}

/// The code with one load for each distinct operand, which shows that `Mul(x, x)` is a square.
std::vector<Instruction> with_loads_merged(const detail::MapCall& call) {
  std::vector<Instruction> code = call.formula.code;
  const auto is_same_load = [&](const Instruction& a, const Instruction& b) {
    if (a.primitive != Primitive::load || b.primitive != Primitive::load) return false;
    const Operand& x = call.inputs[a.arguments[0]];
    const Operand& y = call.inputs[b.arguments[0]];
    return x.address == y.address && x.strides == y.strides;
  };
  for (Instruction& each : code) {
    std::int32_t* const arguments = each.arguments;
    if (arity(each.primitive) == 2 && is_same_load(code[arguments[0]], code[arguments[1]])) {
      arguments[1] = arguments[0];
    }
  }
  return code;
}

Interval result_of(const Instruction& instruction, std::span<const Instruction> code,
                   const Intervals& values) {
  const auto [a, b, c] = instruction.arguments;
  const Primitive primitive = instruction.primitive;
  const DType lane = instruction.lane;
  switch (primitive) {
    case Primitive::literal: return literal_of(instruction);
    case Primitive::cast:
      return converted(converted(values[a], code[a].lane, instruction.through), instruction.through,
                       lane);
    case Primitive::where: return where(values[a], values[b], values[c]);
    default:
      if (arity(primitive) == 1) return apply(primitive, lane, values[a]);
      return a == b ? apply_to_itself(primitive, lane, values[a])
                    : apply(primitive, lane, values[a], values[b]);
  }
}

Interval reduced(detail::ReduceCall::Kind kind, DType lane, const Intervals& row) {
  using enum detail::ReduceCall::Kind;
  if (kind == mean) return mean_of(row, lane);
  if (kind == min) return extreme_of(row, Primitive::min, lane);
  if (kind == max) return extreme_of(row, Primitive::max, lane);
  if (kind == sum) return sum_of(row, lane);
  Product result(lane);
  for (const Interval& factor : row) result.multiply(factor);
  return result.total();
}

/// The sizes of a dense operand of three axes, counting real numbers along the last.
std::array<std::int64_t, 3> three_sizes(const Operand& x) {
  return {x.shape[0], x.shape[1], x.shape[2] * parts_of(x.dtype)};
}

struct CallRunner {
  CallMemory& memory;
  KeptSums& kept;
  Sum::Method method;

  void operator()(const detail::MapCall& call) const {
    const std::vector<Instruction> code = with_loads_merged(call);
    std::vector<Intervals> inputs;
    for (const Operand& input : call.inputs) inputs.push_back(memory.read(input));
    const std::int64_t size = call.outputs[0].size();
    std::vector<Intervals> outputs(call.outputs.size(), Intervals(size));
    Intervals values(code.size());
    for (std::int64_t element = 0; element < size; ++element) {
      for (std::size_t i = 0; i < code.size(); ++i) {
        const int source = code[i].arguments[0];
        values[i] =
            code[i].primitive == Primitive::load
                ? converted(inputs[source][element], call.inputs[source].dtype, code[i].lane)
                : result_of(code[i], code, values);
      }
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        const int result = call.formula.results[i];
        outputs[i][element] = converted(values[result], code[result].lane, call.outputs[i].dtype);
      }
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) memory.write(call.outputs[i], outputs[i]);
  }

  void operator()(const detail::CopyCall& call) const {
    memory.write(call.to, memory.read(call.from));
  }

  void operator()(const detail::GatherCall& call) const {
    const auto [outer, size, inner] = three_sizes(call.x);
    const Intervals x = memory.read(call.x);
    const Intervals indices = memory.read(call.indices);
    Intervals y(outer * indices.size() * inner);
    for (std::int64_t j = 0; j < std::ssize(indices); ++j) {
      for (const std::int64_t position : positions_meant(indices[j], size)) {
        for (std::int64_t i = 0; i < outer * inner; ++i) {
          Interval& picked = y[(i / inner * std::ssize(indices) + j) * inner + i % inner];
          picked = hull(picked, x[(i / inner * size + position) * inner + i % inner]);
        }
      }
    }
    memory.write(call.y, y);
  }

  void operator()(const detail::ScatterCall& call) const {
    const auto [outer, size, inner] = three_sizes(call.y);
    const Intervals x = memory.read(call.x);
    const Intervals indices = memory.read(call.indices);
    std::vector sums(outer * size * inner, Sum(detail::real_type(call.y.dtype)));
    for (std::int64_t j = 0; j < std::ssize(indices); ++j) {
      const std::vector<std::int64_t> positions = positions_meant(indices[j], size);
      for (const std::int64_t position : positions) {
        for (std::int64_t i = 0; i < outer * inner; ++i) {
          const Interval& term = x[(i / inner * std::ssize(indices) + j) * inner + i % inner];
          sums[(i / inner * size + position) * inner + i % inner].add(
              positions.size() == 1 ? term : hull(term, Interval::of_integer(0)));
        }
      }
    }
    memory.write(call.y, totals_of(sums));
  }

  void operator()(const detail::ReduceCall& call) const {
    require(!is_complex(call.x.dtype) || call.kind != detail::ReduceCall::Kind::product,
            "the oracle has no product of complex numbers");
    const auto [outer, size, inner] = three_sizes(call.x);
    const Intervals x = memory.read(call.x);
    Intervals y;
    Intervals row(size);
    for (std::int64_t i = 0; i < outer * inner; ++i) {
      for (std::int64_t j = 0; j < size; ++j)
        row[j] = x[(i / inner * size + j) * inner + i % inner];
      y.push_back(reduced(call.kind, detail::real_type(call.x.dtype), row));
    }
    memory.write(call.y, y);
  }

  void operator()(const detail::ConvCall& call) const {
    memory.write(call.y, kept.keep(sums_of(call, memory, method)));
  }
  void operator()(const detail::ConvTransposeCall& call) const {
    memory.write(call.y, kept.keep(sums_of(call, memory)));
  }
  void operator()(const detail::ConvWeightsCall& call) const {
    memory.write(call.y, totals_of(sums_of(call, memory)));
  }
  void operator()(const detail::PoolCall& call) const {
    memory.write(call.y, pooled(call, memory));
  }
  void operator()(const detail::UnpoolCall& call) const {
    memory.write(call.y, totals_of(sums_of(call, memory)));
  }

  /// The operators that lower to any other call have definitions of their own.
  void operator()(const auto& /*call*/) const { fail("the oracle lacks one of its calls"); }
};

}  // namespace

Operand CallMemory::bind(Bounds& tensor) {
  const auto position = std::ranges::find(tensors_, &tensor) - tensors_.begin();
  if (position == std::ssize(tensors_)) tensors_.push_back(&tensor);
  return {{.buffer = static_cast<int>(position) + 1}, tensor.wide_type(), tensor.shape};
}

Interval* CallMemory::start_of(const Operand& operand, const std::vector<std::int64_t>& offsets) {
  const int size = size_of(detail::real_type(operand.dtype));
  const std::int64_t first = operand.address.offset / size;
  if (operand.address.buffer > 0)
    return tensors_[operand.address.buffer - 1]->numbers.data() + first;
  Intervals& scratch = scratch_[size];
  scratch.resize(std::max(std::ssize(scratch), first + std::ranges::max(offsets) + 1));
  return scratch.data() + first;
}

Intervals CallMemory::read(const Operand& operand) {
  const std::vector<std::int64_t> offsets = number_offsets(operand);
  if (offsets.empty()) return {};
  Intervals constant;
  const Interval* start = nullptr;
  if (operand.address.constant) {
    const DType part = detail::real_type(operand.dtype);
    const auto [least, most] = std::ranges::minmax(offsets);
    std::byte* data = operand.address.constant.get() + operand.address.offset;
    constant =
        Bounds::of(Tensor::borrow(part, {most - least + 1}, data + least * size_of(part))).numbers;
    start = constant.data() - least;
  } else {
    start = start_of(operand, offsets);
  }
  Intervals numbers;
  numbers.reserve(offsets.size());
  for (const std::int64_t offset : offsets) numbers.push_back(start[offset]);
  return numbers;
}

void CallMemory::write(const Operand& operand, const Intervals& numbers) {
  const std::vector<std::int64_t> offsets = number_offsets(operand);
  if (offsets.empty()) return;
  Interval* const start = start_of(operand, offsets);
  for (std::size_t i = 0; i < offsets.size(); ++i) start[offsets[i]] = numbers[i];
}

void run_call(const detail::Call& call, CallMemory& memory, KeptSums& kept, Sum::Method method) {
  std::visit(CallRunner{memory, kept, method}, call);
}

std::vector<std::int64_t> positions_meant(const Interval& index, std::int64_t size) {
  const std::int64_t last = std::min(detail::convert<std::int64_t>(index.high), size - 1);
  std::vector<std::int64_t> positions;
  for (auto i = std::max(detail::convert<std::int64_t>(index.low), -size); i <= last; ++i) {
    positions.push_back(i < 0 ? i + size : i);
  }
  require(!positions.empty(), "an index is out of range");
  return positions;
}

}  // namespace tenon::test
