#pragma once

/// The gradients of Conv and ConvTranspose link the kernels of the weights' gradient, which a
/// program that only runs models has no use for. So like those of the `CoreOperators`, they are
/// reached through a `Backward`. Their positions follow those operators'.

#include <tenon/graph/backward.hpp>
#include <tenon/ops/convolution.hpp>

namespace tenon::detail {

inline constexpr int conv_rule = []<class... Ds>(OperatorList<Ds...> /*operators*/) {
  return int{sizeof...(Ds)};
}(CoreOperators{});
inline constexpr int conv_transpose_rule = conv_rule + 1;

std::vector<AnyValue> gradient_of_conv(const void* descriptor, const Backward& node);
std::vector<AnyValue> gradient_of_conv_transpose(const void* descriptor, const Backward& node);

}  // namespace tenon::detail
