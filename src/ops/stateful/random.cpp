#include <random>

#include <tenon/graph/backward.hpp>
#include <tenon/ops/logic.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/shaping.hpp>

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

void DropoutMask::compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                              std::span<const detail::RawTensor> outputs) {
  const std::int64_t seed = static_cast<const DropoutMask*>(self)->seed;
  const std::uint64_t draw = *static_cast<const std::int64_t*>(inputs[0].data);
  const double ratio = *static_cast<const double*>(inputs[2].data);
  require(ratio >= 0 && ratio < 1, "the ratio must be from 0 up to 1, got ", ratio);
  const std::span kept(static_cast<bool*>(outputs[0].data), detail::product(*outputs[0].shape));
  if (ratio == 0) return void(std::ranges::fill(kept, true));

  // The multiplier keeps the draws of one seed away from those of the next.
  const std::uint64_t offset = (draw * 0x9E3779B97F4A7C15U) >> 32U;
  std::mt19937 bits(seed < 0 ? std::random_device()() : seed + offset);
  for (bool& each : kept) {
    // The generator's authors make a double of 27 bits from one number and 26 from the next.
    const std::uint64_t high = bits() >> 5U;
    each = static_cast<double>((high << 26U) | (bits() >> 6U)) * 0x1p-53 >= ratio;
  }
}

std::vector<AnyValue> DropoutMask::in_training(const std::vector<AnyValue>& inputs,
                                               const TrainingStep& step) const {
  Graph& g = inputs[0].graph();
  const Op uniform = Op(RandomUniform{.seed = step.seed}).deferring("shape");
  const AnyValue units =
      g.value({g.add_node(uniform, {step.count(), g.add(ShapeOf{}, inputs[1])})});
  g.refine(units.entry(), {{}, inputs[1].shape()});
  return {g.add(GreaterOrEqual{}, units, cast(inputs[2], DType::f32))};
}

}  // namespace ops
}  // namespace tenon
