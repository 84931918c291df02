/// Launches the kernels of `headers/attention_steps.cuh`.

#include "cuda/attention/shortcuts.hpp"
#include "cuda/attention/tiling.hpp"
#include "cuda/generated/source.hpp"

namespace tenon::detail::kernels::cuda {

Step prepare(const RotaryCall& call, Resources& resources, Scratch& /*scratch*/) {
  constexpr int threads = 256;
  if (call.y.size() == 0) return [](const Frame&) {};
  const Ints& shape = call.y.shape;
  const std::int64_t pairs = call.cosines.shape[2];
  const std::int64_t count = product(shape.slice(0, 3)) * (shape[3] - pairs);
  Arguments arguments;
  add_heads(arguments, call.x, resources);
  add_heads(arguments, call.y, resources);
  for (const Operand* table : {&call.cosines, &call.sines}) {
    const Ints strides{table->strides[0], 0, table->strides[1], 1};
    add_heads(arguments, {table->address, table->dtype, shape.slice(0, 3) + Ints{pairs}, strides},
              resources);
  }
  for (const std::int64_t each : {count, pairs}) arguments.add(each);
  for (const std::int64_t each : {shape[3] - pairs, shape[1], shape[2]})
    arguments.add(Divisor(each));
  const std::string type =
      concat("Rotary<", call.x.dtype, ", ", call.cosines.dtype, ", ", int{call.interleaved}, ">");
  return Launch({"rotary", "attention_steps.cuh", threads, running(type)}, std::move(arguments),
                ceil_div(count, threads), resources);
}

Step prepare(const WriteStepCall& call, Resources& resources, Scratch& /*scratch*/) {
  constexpr int threads = 256;
  const std::int64_t row_bytes = call.cache.shape[2] * size_of(call.cache.dtype);
  const std::int64_t count = call.cache.shape[0] * row_bytes;
  if (count == 0) return [](const Frame&) {};
  Arguments arguments;
  for (const Operand* each : {&call.step, &call.position, &call.cache})
    arguments.add(resources.resident(*each));
  for (const std::int64_t each : {count, call.cache.shape[1]}) arguments.add(each);
  arguments.add(Divisor(row_bytes));
  return Launch({"write_step", "attention_steps.cuh", threads, running("WriteStep")},
                std::move(arguments), ceil_div(count, threads), resources);
}

}  // namespace tenon::detail::kernels::cuda
