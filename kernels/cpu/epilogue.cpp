#include "cpu/epilogue.hpp"

#include "engine/registers.hpp"

namespace tenon::detail::kernels::simd {
namespace {

bool reads_sums(const Instruction& instruction) {
  return instruction.primitive == Primitive::load && instruction.arguments[0] == 0;
}

}  // namespace

template <class T>
Epilogue<T>::Epilogue(const Operand& y, const std::optional<Operand>& bias,
                      const std::optional<MapCall>& map, const BlockLoops& loops,
                      const Workers& workers, Scratch& scratch)
    : y_(y.address),
      rows_(y.size() / y.shape.back()),
      columns_(y.shape.back() * parts_of(y.dtype)) {
  if (bias) bias_ = bias->address;
  if (!map) return;
  MapCall rest = *map;
  const int stored = peel(rest);
  if (stored == rest.formula.results.front()) return;
  if (stored >= 0) rest.formula.code[stored] = {.primitive = Primitive::load, .lane = dtype_of<T>};
  rest_.emplace(rest, loops, workers, scratch);
}

template <class T>
int Epilogue<T>::peel(const MapCall& map) {
  const RecycledVector<Instruction>& code = map.formula.code;
  if (std::ranges::count_if(code, reads_sums) != 1) return -1;
  auto value = static_cast<int>(std::ranges::find_if(code, reads_sums) - code.begin());
  if (code[value].lane != dtype_of<T>) return -1;

  const RecycledVector<int> readers = count_readers(map.formula);
  for (int i = value + 1; i < std::ssize(code) && readers[value] == 1; ++i) {
    if (readers[i] == 0 || std::ranges::count(arguments_of(code[i]), value) == 0) continue;
    if (!absorb(map, code[i], value)) break;
    value = i;
  }
  return value;
}

template <class T>
bool Epilogue<T>::absorb(const MapCall& map, const Instruction& instruction, int value) {
  if (arity(instruction.primitive) != 2 || high_) return false;
  const Instruction& other =
      map.formula.code[instruction.arguments[instruction.arguments[0] == value ? 1 : 0]];
  if (instruction.primitive == Primitive::add) {
    return !low_ && other.primitive == Primitive::load &&
           absorb_addend(map.inputs[other.arguments[0]]);
  }
  if (other.primitive != Primitive::literal || std::isnan(other.literal<T>())) return false;
  if (instruction.primitive == Primitive::max && !low_) {
    low_ = other.literal<T>();
    return true;
  }
  if (instruction.primitive == Primitive::min) high_ = other.literal<T>();
  return high_.has_value();
}

template <class T>
bool Epilogue<T>::absorb_addend(const Operand& addend) {
  if (addend.dtype != dtype_of<T> || residual_) return false;
  const StridedOffsets walk(addend);
  if (!bias_ && walk == StridedOffsets({rows_, columns_}, {0, 1})) {
    bias_ = addend.address;
    return true;
  }
  if (walk.is_dense()) residual_ = addend.address;
  return residual_.has_value();
}

template <class T>
Output<T> Epilogue<T>::output(const Frame& frame, std::int64_t row, std::int64_t column) const {
  constexpr T infinity = std::numeric_limits<T>::infinity();
  const std::int64_t corner = row * columns_ + column;
  return {.y = frame.at<T>(y_) + corner,
          .stride = columns_,
          .bias = bias_ ? frame.at<const T>(*bias_) + column : nullptr,
          .residual = residual_ ? frame.at<const T>(*residual_) + corner : nullptr,
          .clamps = low_ || high_,
          .low = low_.value_or(-infinity),
          .high = high_.value_or(infinity)};
}

template <class T>
void Epilogue<T>::run_rest(const Frame& frame, std::int64_t row, std::int64_t rows,
                           std::int64_t column, std::int64_t columns, int worker) const {
  if (!rest_) return;
  if (columns == columns_) return rest_->run(frame, row * columns, (row + rows) * columns, worker);
  for (std::int64_t r = row; r < row + rows; ++r) {
    rest_->run(frame, r * columns_ + column, r * columns_ + column + columns, worker);
  }
}

template class Epilogue<float>;
template class Epilogue<double>;

}  // namespace tenon::detail::kernels::simd
