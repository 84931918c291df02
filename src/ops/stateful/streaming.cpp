#include <cstring>

#include <tenon/ops/streaming.hpp>

namespace tenon {

template detail::Records detail::records(decltype(ops::streaming)&);

namespace ops {

[[gnu::cold]] void History::infer(Inference& types) const {
  Shape shape = types.input(1);
  shape[axis] = Dim();
  types.refine_input(0, shape);
  types.refine_output(0, shape);
  const Size block = types.input(1)[axis].extent();
  const Size needed = block + (taps - 1) * dilation + delay;
  require(block > 0 && types.input(0)[axis].extent() >= needed,
          "it needs a block, and a memory of ", needed, " steps");
  require(spacing == 0 || spacing == dilation || (spacing < dilation && block <= spacing),
          "a spacing of ", spacing,
          " must be the dilation, or lie between the length of x and that");
  shape[axis] = (taps - 1) * (spacing > 0 ? spacing : min(Size(dilation), block)) + block;
  types.refine_output(0, shape);
}

/// The memory is a ring, so nothing in it ever moves.
void History::compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs) {
  const auto& op = detail::self<History>(self);
  const Ints& shape = *inputs[1].shape;
  const std::int64_t axis = op.axis < 0 ? op.axis + shape.size() : op.axis;
  std::int64_t signals = 1;
  std::int64_t step = size_of(inputs[1].dtype);
  for (int i = 0; i < shape.size(); ++i) {
    if (i != axis) (i < axis ? signals : step) *= shape[i];
  }
  const std::int64_t block = shape[axis];
  const std::int64_t capacity = (*inputs[0].shape)[axis];
  const auto wrapped = [&](std::int64_t at) { return at < 0 ? at + capacity : at; };
  const std::int64_t now = wrapped(*static_cast<const std::int64_t*>(inputs[2].data) % capacity);
  const bool has_gaps = op.dilation > block;
  const std::int64_t all = (*outputs[0].shape)[axis];
  const std::int64_t length = has_gaps ? block : all;
  const std::int64_t spacing = op.spacing > 0 ? op.spacing : block;

  auto* ring = static_cast<std::byte*>(inputs[0].data);
  const auto* x = static_cast<const std::byte*>(inputs[1].data);
  for (std::int64_t i = 0; i < signals && step > 0; ++i, ring += capacity * step) {
    const std::int64_t fitting = std::min(block, capacity - now);
    std::memcpy(ring + now * step, x, fitting * step);
    if (fitting < block) std::memcpy(ring, x + fitting * step, (block - fitting) * step);
    x += block * step;
    for (std::int64_t tap = 0; tap < (has_gaps ? op.taps : 1); ++tap) {
      std::byte* y = static_cast<std::byte*>(outputs[0].data) + (i * all + tap * spacing) * step;
      const std::int64_t start = wrapped(now - (op.taps - 1 - tap) * op.dilation - op.delay);
      const std::int64_t first = std::min(length, capacity - start);
      std::memcpy(y, ring + start * step, first * step);
      if (first < length) std::memcpy(y + first * step, ring, (length - first) * step);
    }
  }
}

}  // namespace ops
}  // namespace tenon
