#include "cuda/products/epilogue.hpp"

#include <cmath>

#include "cuda/steps.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// Folding widens a small half constant, such as a bias, to f32. This gives it its type back,
/// unless that would round it.
std::optional<Operand> exactly_as(const Operand& row, DType dtype, Resources& resources) {
  if (row.dtype == dtype) return row;
  const std::shared_ptr<std::byte>& source = row.address.constant;
  if (!source || row.dtype != DType::f32) return std::nullopt;
  const auto convert = [&]() -> std::shared_ptr<const Tensor> {
    const Tensor wide = Tensor::borrow(DType::f32, row.shape, source.get() + row.address.offset);
    auto narrow = std::make_shared<const Tensor>(wide.cast(dtype));
    const Tensor back = narrow->cast(DType::f32);
    return std::ranges::equal(back.values<float>(), wide.values<float>()) ? narrow : nullptr;
  };
  const auto narrow = resources.memo().find<Tensor>(
      {row.address.offset, row.size(), static_cast<int>(dtype)}, convert, source);
  if (!narrow) return std::nullopt;
  return Operand{{.constant = narrow->storage()}, dtype, row.shape};
}

/// Reads a formula from its result backwards.
class LinearReader {
 public:
  LinearReader(const MapCall& map, const Operand& y, Resources& resources)
      : map_(map), y_(y), resources_(resources) {}

  std::optional<LinearEpilogue> read() {
    const Instruction* sum = &at(map_.formula.results[0]);
    if (const Instruction* inner = beside_literal(*sum, Primitive::max, 0.0F)) {
      found_.has_relu = true;
      sum = inner;
    }
    return read_terms(*sum) && has_sums_ ? std::optional(found_) : std::nullopt;
  }

 private:
  /// It looks through the casts that change nothing.
  const Instruction& at(int position) const {
    const Instruction& own = map_.formula.code[position];
    if (own.primitive != Primitive::cast || own.lane != DType::f32) return own;
    const Instruction& inner = at(own.arguments[0]);
    const bool is_exact =
        own.through == DType::f32 || (inner.primitive == Primitive::load &&
                                      own.through == map_.inputs[inner.arguments[0]].dtype);
    return inner.lane == DType::f32 && is_exact ? inner : own;
  }

  std::optional<float> literal(const Instruction& operation, int argument) const {
    const Instruction& value = at(operation.arguments[argument]);
    const bool is_literal = value.primitive == Primitive::literal && value.lane == DType::f32;
    return is_literal ? std::optional(value.literal<float>()) : std::nullopt;
  }

  /// The other argument, if `operation` is this primitive with that number on either side.
  const Instruction* beside_literal(const Instruction& operation, Primitive primitive,
                                    float number) const {
    for (int side = 0; side < 2 && operation.primitive == primitive; ++side) {
      if (literal(operation, side) == number) return &at(operation.arguments[1 - side]);
    }
    return nullptr;
  }

  bool read_terms(const Instruction& term) {
    if (term.lane != DType::f32) return false;
    if (term.primitive == Primitive::add)
      return read_terms(at(term.arguments[0])) && read_terms(at(term.arguments[1]));
    if (term.primitive == Primitive::load && term.arguments[0] != 0)
      return read_addend(map_.inputs[term.arguments[0]]);
    if (term.primitive == Primitive::mul || term.primitive == Primitive::div) {
      const bool divides = term.primitive == Primitive::div;
      const int side = divides || literal(term, 1) ? 1 : 0;
      const float number = literal(term, side).value_or(0);
      found_.scale = divides ? 1 / number : number;
      // With a scale of 0, a library would not read its operands, and so would miss a NaN.
      return std::isnormal(found_.scale) && read_sums(at(term.arguments[1 - side]));
    }
    return read_sums(term);
  }

  bool read_sums(const Instruction& term) {
    return term.primitive == Primitive::load && term.arguments[0] == 0 &&
           !std::exchange(has_sums_, true);
  }

  bool read_addend(const Operand& input) {
    const std::int64_t length = y_.shape.back();
    if (!found_.bias && is_repeated_row(input, length)) {
      found_.bias = exactly_as({input.address, input.dtype, {length}}, y_.dtype, resources_);
      return found_.bias.has_value();
    }
    if (found_.residual || !input.is_dense() || input.dtype != y_.dtype) return false;
    found_.residual = {input.address, y_.dtype, y_.shape};
    return true;
  }

  const MapCall& map_;
  const Operand& y_;
  Resources& resources_;
  LinearEpilogue found_;
  bool has_sums_ = false;
};

}  // namespace

bool is_repeated_row(const Operand& input, std::int64_t length) {
  std::int64_t inner = 1;
  for (int axis = input.shape.size() - 1; axis >= 0; inner *= input.shape[axis--]) {
    if (input.shape[axis] == 1) continue;
    const bool is_in_row = inner < length;
    if (input.strides[axis] != (is_in_row ? inner : 0)) return false;
    if (is_in_row && inner * input.shape[axis] > length) return false;
  }
  return true;
}

std::optional<LinearEpilogue> as_linear(const MapCall& epilogue, const Operand& y,
                                        Resources& resources) {
  if (compute_type(y.dtype) != DType::f32 || !epilogue.outputs[0].is_dense()) return std::nullopt;
  const std::optional<LinearEpilogue> linear = LinearReader(epilogue, y, resources).read();
  // Neither library promises that its ReLU passes a NaN on, as plain f32 must.
  const bool may_lose_nan = linear && linear->has_relu;
  return may_lose_nan && !wants_tensor_cores(y.dtype, resources) ? std::nullopt : linear;
}

MapCall unchanged(const Operand& y) {
  return {{{{.primitive = Primitive::load, .lane = compute_type(y.dtype)}}, {0}}, {y}, {y}};
}

Step summed_in_f32(const Operand& y, const std::optional<MapCall>& epilogue, Resources& resources,
                   Scratch& scratch, const std::function<Step(const Operand&)>& prepare_sums) {
  const Operand sums{scratch.allocate(y.size() * size_of(DType::f32)), DType::f32, y.shape};
  MapCall finish = epilogue.value_or(unchanged(y));
  finish.inputs[0] = {sums.address, DType::f32, finish.inputs[0].shape, finish.inputs[0].strides};
  return with_epilogue(prepare_sums(sums), finish, resources, scratch);
}

}  // namespace tenon::detail::kernels::cuda
