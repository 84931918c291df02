#pragma once

/// The attributes that convolution and pooling share.

#include <tenon/op/attributes.hpp>

namespace tenon {
namespace ops {

/// Whether tensors are [batch, channel, space...] or [batch, space..., channel].
enum class Channels : std::uint8_t { first, last };

/// `same_upper` and `same_lower` pad so that the output has ceil(input / stride) positions, with an
/// odd unit of padding going to the end or to the start.
enum class AutoPad : std::uint8_t { none, same_upper, same_lower };

}  // namespace ops

namespace detail {

/// Lists the attributes that all windowed operators have, followed by `D`'s own.
template <class D, class... Own>
constexpr auto window_fields(const Own&... own) {
  constexpr double limit = 1 << 30;
  return fields(
      field("kernel", &D::kernel, {.min = 1, .max = limit, .doc = "The size of the window."}),
      field("strides", &D::strides, {.min = 1, .max = limit, .doc = "Empty means 1."}),
      field("dilations", &D::dilations, {.min = 1, .max = limit, .doc = "Empty means 1."}),
      field("pads", &D::pads,
            {.min = 0, .max = limit, .doc = "Before each spatial axis, then after each."}),
      field("auto_pad", &D::auto_pad, {.choices = "none|same_upper|same_lower"}),
      field("channels", &D::channels, {.choices = "first|last"}), own...);
}

}  // namespace detail
}  // namespace tenon
