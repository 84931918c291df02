#pragma once

#include <string>

#include <tenon/core/tensor.hpp>

namespace tenon::detail {

Tensor decode_npy(std::string_view bytes);
std::string encode_npy(const Tensor& tensor);

}  // namespace tenon::detail
