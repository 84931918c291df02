#pragma once

#include <tenon/io/array_file.hpp>

namespace tenon::detail {

std::vector<NamedTensor> decode_arrays(std::string_view bytes, const Limits& limits = {});
std::string encode_arrays(const std::vector<NamedTensor>& arrays);

/// The type that MXNet's files mean by a code.
DType dtype_of_code(std::int64_t code);

}  // namespace tenon::detail
