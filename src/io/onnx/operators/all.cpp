/// Apart from the importer, so that a program with a registry of its own links no other family.

#include <tenon/io/onnx.hpp>

namespace tenon {

Graph load_onnx(const std::filesystem::path& file) { return load_onnx(file, onnx_ops::all); }

Graph load_onnx(std::span<const std::byte> bytes) { return load_onnx(bytes, onnx_ops::all); }

}  // namespace tenon
