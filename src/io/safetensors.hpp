#pragma once

/// Hugging Face's format for named tensors: the length of a header, the header in JSON, and then
/// the elements of each array in turn.
///
///     {"__metadata__": {"epoch": "3"}, "w": {"dtype": "F32", "shape": [2], "data_offsets": [0,
///     8]}}

#include <tenon/io/array_file.hpp>

#include "io/input_file.hpp"

namespace tenon::detail {

std::vector<NamedTensor> decode_safetensors(std::string_view bytes, const Limits& limits = {});
/// Reads each array straight into its tensor.
std::vector<NamedTensor> read_safetensors(const InputFile& file, const Limits& limits);
/// Reads only the header.
ArrayMetadata read_safetensors_metadata(const InputFile& file);

std::string encode_safetensors(const std::vector<NamedTensor>& arrays,
                               const ArrayMetadata& metadata = {});

}  // namespace tenon::detail
