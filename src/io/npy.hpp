#pragma once

#include <string>

#include <tenon/core/tensor.hpp>

namespace tenon {
class Datum;
}

namespace tenon::detail {

Tensor decode_npy(std::string_view bytes);
std::string encode_npy(const Tensor& tensor);

// These two also take NumPy's arrays of strings.
Datum decode_npy_datum(std::string_view bytes);
std::string encode_npy_datum(const Datum& array);

}  // namespace tenon::detail
