#pragma once

#include <tenon/io/metadata.hpp>

namespace tenon::detail::onnx {

/// From a `ModelProto`.
Metadata decode_metadata(std::string_view model);

/// Appends the fields that belong to the model and to its graph to these two messages. The writer
/// of the graph adds its name, and the descriptions of its values.
void encode_metadata(const Metadata& metadata, std::string& model, std::string& graph);

}  // namespace tenon::detail::onnx
