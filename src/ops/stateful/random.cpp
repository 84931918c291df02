#include <random>

#include <tenon/ops/random.hpp>

#include "engine/operand.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::randomness)&);

namespace ops {
namespace {

using detail::Traced;

/// 32 random bits for each counter, by Widynski's "Squares" generator, which needs arithmetic only.
Traced squares(const Traced& counter, std::uint64_t key) {
  const Traced half_range = std::int64_t{1} << 32;
  const Traced y = counter * Traced(key);
  const Traced z = y + Traced(key);
  Traced x = y;
  for (const Traced& increment : {y, z, y}) {
    x = x * x + increment;
    x = x * half_range + x / half_range;
  }
  return (x * x + z) / half_range;
}

}  // namespace

void RandomUniform::infer(Inference& types) const { types.refine_output(0, shape); }

AnyValue RandomUniform::compose(AnyValue draw) const {
  Graph& g = draw.graph();
  std::vector<AnyValue> values{draw};
  const Ints strides = detail::dense_strides(shape);
  Traced counter = Traced::input(0, DType::i64) * detail::product(shape);
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Ints own = Ints{shape[axis]} + Ints::filled(shape.size() - axis - 1, 1);
    values.push_back(detail::counting(g, own, strides[axis]));
    counter += Traced::input(axis + 1, DType::i64);
  }
  // The key must be odd, with irregular bits. The standard fixes this engine's numbers.
  const std::uint64_t key = std::mt19937_64(seed)() | 1U;
  const Traced significand = squares(counter.cast(DType::u64), key) / 256;
  return detail::add_formula(g, DType::f32, significand.cast(DType::f32) * 0x1p-24, values);
}

void Entropy::compute_raw(const void* /*self*/, std::span<const detail::RawTensor> /*inputs*/,
                          std::span<const detail::RawTensor> outputs) {
  *static_cast<std::int64_t*>(outputs[0].data) = std::random_device()();
}

}  // namespace ops
}  // namespace tenon
