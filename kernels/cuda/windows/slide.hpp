#pragma once

/// The host's side of `headers/windows.cuh`.

#include "cuda/generated/launch.hpp"

namespace tenon::detail::kernels::cuda {

/// Adds a `Slide` over tensors of these shapes.
inline void add_slide(Arguments& arguments, const Window& window, const Ints& input,
                      const Ints& output) {
  for (int i = 0; i < 3; ++i) {
    for (const std::int64_t size : {input[i + 1], output[i + 1], window.stride[i]})
      arguments.add(Divisor(size));
    for (const std::int64_t number :
         {window.taps[i], window.dilation[i], window.pad_begin[i], window.pad_end[i]}) {
      arguments.add(number);
    }
  }
}

/// The most channels, up to 16 bytes of the first operand, that form aligned packs in all.
inline int pack_width(std::span<const Operand> operands, std::int64_t channels) {
  int width = widest_word / size_of(operands[0].dtype);
  const auto is_aligned = [&](const Operand& operand) {
    return operand.address.offset % std::min(width * size_of(operand.dtype), widest_word) == 0;
  };
  while (width > 1 && (channels % width != 0 || !std::ranges::all_of(operands, is_aligned)))
    width /= 2;
  return width;
}

}  // namespace tenon::detail::kernels::cuda
