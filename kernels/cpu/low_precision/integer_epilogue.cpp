#include "cpu/low_precision/integer_epilogue.hpp"

#include "engine/registers.hpp"

namespace tenon::detail::kernels::simd {
namespace {

bool is_byte(DType dtype) { return dtype == DType::u8 || dtype == DType::i8; }
std::int32_t sign_of(DType dtype) { return dtype == DType::i8 ? 128 : 0; }

bool loads_sums(const Instruction& instruction) {
  return instruction.primitive == Primitive::load && instruction.arguments[0] == 0;
}

/// NaN unless it is a literal in f32.
float number_in(const Instruction& instruction) {
  const bool is_number =
      instruction.primitive == Primitive::literal && instruction.lane == DType::f32;
  return is_number ? instruction.literal<float>() : NAN;
}

std::optional<Stage::Kind> kind_of(Primitive primitive, bool reads_value_first) {
  using Kind = Stage::Kind;
  switch (primitive) {
    case Primitive::add: return Kind::add;
    case Primitive::mul: return Kind::multiply;
    case Primitive::max: return Kind::at_least;
    case Primitive::min: return Kind::at_most;
    case Primitive::sub: return reads_value_first ? std::optional(Kind::subtract) : std::nullopt;
    case Primitive::div: return reads_value_first ? std::optional(Kind::divide) : std::nullopt;
    default: return std::nullopt;
  }
}

bool changes_nothing(Stage::Kind kind, float number) {
  if (kind == Stage::Kind::subtract) return number == 0 && !std::signbit(number);
  return (kind == Stage::Kind::multiply || kind == Stage::Kind::divide) && number == 1;
}

}  // namespace

IntegerEpilogue::IntegerEpilogue(const IntegerProductCall& call)
    : y_(call.y.address),
      rows_(call.y.size() / call.layout.columns),
      columns_(call.layout.columns) {
  if (!call.epilogue) return;
  MapCall rest = *call.epilogue;
  const int value = peel(rest);
  const Operand& y = rest.outputs.front();
  if (value >= 0) stored_ = DType::f32;
  if (value == rest.formula.results.front() && rest.outputs.size() == 1 && y.is_dense() &&
      (y.dtype == DType::f32 || (is_byte(y.dtype) && is_bounded()))) {
    y_ = y.address;
    stored_ = y.dtype;
    return;
  }
  if (value >= 0) rest.formula.code[value] = {.primitive = Primitive::load};
  rest.inputs.front().dtype = stored_;
  rest_call_ = std::move(rest);
}

void IntegerEpilogue::prepare_rest(std::int64_t block_size, const BlockLoops& loops,
                                   const Workers& workers, Scratch& scratch) {
  if (!rest_call_) return;
  rest_.emplace(*rest_call_, loops, workers, scratch);
  blocks_ = {scratch, workers, block_size * size_of(stored_)};
}

int IntegerEpilogue::peel(const MapCall& map) {
  const RecycledVector<Instruction>& code = map.formula.code;
  if (std::ranges::count_if(code, loads_sums) != 1) return -1;
  auto value = static_cast<int>(std::ranges::find_if(code, loads_sums) - code.begin());
  if (code[value].lane != DType::f32) return -1;

  const RecycledVector<int> readers = count_readers(map.formula);
  for (int i = value + 1; i < std::ssize(code) && readers[value] == 1; ++i) {
    if (readers[i] == 0 || std::ranges::count(arguments_of(code[i]), value) == 0) continue;
    if (stages_.size() == Stage::most || !absorb(map, code[i], value)) break;
    value = i;
  }
  return value;
}

bool IntegerEpilogue::is_bounded() const {
  if (stages_.empty()) return false;
  const Stage& last = stages_.back().stage;
  return (last.kind == Stage::Kind::at_most || last.kind == Stage::Kind::quantise) &&
         last.number < 0x1p31F;
}

void IntegerEpilogue::join_quantiser() {
  using enum Stage::Kind;
  constexpr std::array parts{round, add, at_least, at_most};
  if (stages_.size() < parts.size()) return;
  const std::span last = std::span(stages_).last<parts.size()>();
  const auto is_part = [](const Peeled& own, Stage::Kind kind) {
    return own.stage.kind == kind && own.reads == Peeled::Reads::nothing;
  };
  if (!std::ranges::equal(last, parts, is_part)) return;
  last[0].stage = {.kind = quantise,
                   .number = last[3].stage.number,
                   .zero_point = last[1].stage.number,
                   .least = last[2].stage.number};
  stages_.resize(stages_.size() - 3);
}

bool IntegerEpilogue::absorb(const MapCall& map, const Instruction& instruction, int value) {
  if (instruction.lane != DType::f32) return false;
  if (instruction.primitive == Primitive::round) {
    stages_.push_back({{Stage::Kind::round}});
    return true;
  }
  if (instruction.primitive == Primitive::cast && is_byte(instruction.through) && is_bounded()) {
    stages_.push_back({{Stage::Kind::through_byte, sign_of(instruction.through)}});
    return true;
  }
  const bool reads_value_first = instruction.arguments[0] == value;
  const std::optional<Stage::Kind> kind = kind_of(instruction.primitive, reads_value_first);
  if (!kind) return false;
  const Instruction& other = map.formula.code[instruction.arguments[reads_value_first ? 1 : 0]];
  if (const float number = number_in(other); !std::isnan(number)) {
    if (!changes_nothing(*kind, number)) stages_.push_back({{.kind = *kind, .number = number}});
    join_quantiser();
    return true;
  }
  if (other.primitive == Primitive::load)
    return absorb_operand(*kind, map.inputs[other.arguments[0]]);
  return kind == Stage::Kind::add && absorb_dequantised(map, other);
}

bool IntegerEpilogue::absorb_operand(Stage::Kind kind, const Operand& operand) {
  if (operand.dtype != DType::f32 || kind > Stage::Kind::divide) return false;
  const StridedOffsets walk(operand);
  if (walk == StridedOffsets({rows_, columns_}, {0, 0})) {
    stages_.push_back({{kind}, Peeled::Reads::number, operand.address});
  } else if (walk == StridedOffsets({rows_, columns_}, {0, 1})) {
    stages_.push_back({{kind}, Peeled::Reads::row, operand.address});
  } else if (walk.is_dense() && kind == Stage::Kind::add) {
    stages_.push_back({{Stage::Kind::add_floats}, Peeled::Reads::matrix, operand.address});
  } else {
    return false;
  }
  return true;
}

/// Takes `(codes - zero point) * scale` or `codes * scale`, as Dequantise spells them.
bool IntegerEpilogue::absorb_dequantised(const MapCall& map, const Instruction& product) {
  if (product.primitive != Primitive::mul) return false;
  const RecycledVector<Instruction>& code = map.formula.code;
  const float scale = number_in(code[product.arguments[1]]);
  const Instruction& centred = code[product.arguments[0]];
  const bool subtracts = centred.primitive == Primitive::sub;
  const float zero_point = subtracts ? number_in(code[centred.arguments[1]]) : 0;
  const Instruction& load = subtracts ? code[centred.arguments[0]] : centred;
  if (std::isnan(scale) || load.primitive != Primitive::load || std::abs(zero_point) > 255 ||
      zero_point != std::floor(zero_point)) {
    return false;
  }
  const Operand& codes = map.inputs[load.arguments[0]];
  if (!is_byte(codes.dtype) || !codes.is_dense()) return false;
  stages_.push_back({{Stage::Kind::add_bytes, sign_of(codes.dtype), scale, zero_point},
                     Peeled::Reads::matrix,
                     codes.address});
  return true;
}

IntegerOutput IntegerEpilogue::output(const Frame& frame, const Block& block) const {
  using Stored = IntegerOutput::Stored;
  const std::int64_t corner = block.top * columns_ + block.left;
  IntegerOutput output;
  output.stored = stored_ == DType::i32   ? Stored::sums
                  : stored_ == DType::f32 ? Stored::floats
                                          : Stored::bytes;
  output.y = rest_ ? blocks_.at(frame, block.worker) : frame.at(y_) + corner * size_of(stored_);
  output.stride = rest_ ? block.columns : columns_;
  output.stage_stride = columns_;
  for (const auto& [known, reads, address] : stages_) {
    Stage& stage = output.stages[output.stage_count++] = known;
    const std::int64_t bytes = stage.kind == Stage::Kind::add_bytes ? 1 : 4;
    if (reads == Peeled::Reads::number) stage.number = *frame.at<const float>(address);
    if (reads == Peeled::Reads::row) stage.data = frame.at(address) + block.left * bytes;
    if (reads == Peeled::Reads::matrix) stage.data = frame.at(address) + corner * bytes;
  }
  return output;
}

void IntegerEpilogue::run_rest(const Frame& frame, const Block& block) const {
  if (!rest_) return;
  // Whole rows follow one another.
  const std::int64_t length = block.columns * (block.columns == columns_ ? block.rows : 1);
  for (std::int64_t done = 0; done < block.rows * block.columns; done += length) {
    const std::int64_t first = (block.top + done / length) * columns_ + block.left;
    rest_->run(frame, first, first + length, block.worker,
               blocks_.at(frame, block.worker) + done * size_of(stored_));
  }
}

}  // namespace tenon::detail::kernels::simd
