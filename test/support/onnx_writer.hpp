#pragma once

/// Writes small ONNX models for tests.

#include <filesystem>
#include <fstream>

#include <protozero/pbf_writer.hpp>

#include "io/onnx/tensor.hpp"
#include "io/onnx/wire.hpp"

namespace tenon::test {

/// A protocol-buffer message, built field by field.
struct Message {
  std::string bytes;

  Message&& add(unsigned field, std::int64_t value) && {
    protozero::pbf_writer(bytes).add_int64(field, value);
    return std::move(*this);
  }
  Message&& add(unsigned field, const std::string& text) && {
    protozero::pbf_writer(bytes).add_string(field, text);
    return std::move(*this);
  }
  Message&& add(unsigned field, const Message& nested) && {
    return std::move(*this).add(field, nested.bytes);
  }
  template <class T>
  Message&& add(unsigned field, const std::vector<T>& repeated) && {
    for (const T& each : repeated) std::move(*this).add(field, each);
    return std::move(*this);
  }
};

using Messages = std::vector<Message>;
using Names = std::vector<std::string>;

inline Message integer(const std::string& name, std::int64_t value) {
  return Message().add(1, name).add(3, value).add(20, 2);
}
inline Message subgraph(const std::string& name, const Message& graph) {
  return Message().add(1, name).add(6, graph).add(20, 5);
}

inline Message node(const std::string& op, const Names& inputs, const Names& outputs,
                    const Messages& attributes = {}) {
  return Message().add(1, inputs).add(2, outputs).add(4, op).add(5, attributes);
}

inline Message value(const std::string& name, const Shape& shape = {}, int type_code = 1) {
  Messages dims;
  for (const Dim& dim : shape) {
    dims.push_back(dim.known() ? Message().add(1, dim.size())
                               : Message().add(2, std::string(dim.name())));
  }
  const Message tensor = Message().add(1, type_code).add(2, Message().add(1, dims));
  return Message().add(1, name).add(2, Message().add(1, tensor));
}

/// A value's declaration, as a sequence or an optional of what it was.
inline Message holder_of(unsigned field, const Message& declared) {
  const std::string type(detail::onnx::bytes_at(declared.bytes, 2));
  return Message()
      .add(1, std::string(detail::onnx::bytes_at(declared.bytes, 1)))
      .add(2, Message().add(field, Message().add(1, type)));
}
inline Message sequence_of(const Message& declared) { return holder_of(4, declared); }
inline Message optional_of(const Message& declared) { return holder_of(9, declared); }

/// A map to floats.
inline Message map_value(const std::string& name, int key_code) {
  const Message floats = Message().add(1, Message().add(1, 1));
  return Message().add(1, name).add(2, Message().add(5, Message().add(1, key_code).add(2, floats)));
}

inline Message string_initialiser(const std::string& name, const Names& strings) {
  return Message().add(1, std::ssize(strings)).add(2, 8).add(6, strings).add(8, name);
}

inline Message initialiser(const std::string& name, const Tensor& tensor) {
  return Message{detail::onnx::encode_tensor(tensor)}.add(8, name);
}

inline Message graph(const Messages& nodes, const Messages& inputs, const Messages& outputs,
                     const Messages& initialisers = {}) {
  return Message().add(1, nodes).add(5, initialisers).add(11, inputs).add(12, outputs);
}

inline std::string model(const Message& graph, int opset = 17) {
  return Message().add(1, 8).add(7, graph).add(8, Message().add(2, opset)).bytes;
}

inline Message function(const std::string& name, const Names& inputs, const Messages& nodes,
                        int opset = 17) {
  return Message()
      .add(1, name)
      .add(4, inputs)
      .add(5, "out")
      .add(7, nodes)
      .add(9, Message().add(2, opset))
      .add(10, "local");
}

inline Message call(const std::string& name, const Names& inputs, const std::string& output,
                    const Messages& attributes = {}) {
  return node(name, inputs, {output}, attributes).add(7, "local");
}

/// A folder that is removed at the end of the test.
class Folder {
 public:
  Folder() {
    std::string pattern = std::filesystem::temp_directory_path() / "tenon test é XXXXXX";
    require(mkdtemp(pattern.data()) != nullptr, "cannot make a folder");
    path_ = pattern;
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace tenon::test
