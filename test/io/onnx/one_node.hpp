#pragma once

/// Writes, loads and runs ONNX models of one node.

#include <tenon/tenon.hpp>

#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

inline Message real(const std::string& name, float number) {
  Message attribute = Message().add(1, name).add(20, 1);
  protozero::pbf_writer(attribute.bytes).add_float(2, number);
  return attribute;
}

inline Message texts(const std::string& name, const Names& list) {
  return Message().add(1, name).add(9, list).add(20, 8);
}

inline Message text(const std::string& name, const std::string& content) {
  return Message().add(1, name).add(4, content).add(20, 3);
}

inline Tensor longs(const Ints& shape, const std::vector<std::int64_t>& values) {
  return Tensor::of(shape, values);
}

inline Tensor ints(const Ints& shape, const std::vector<std::int32_t>& values) {
  return Tensor::of(shape, values);
}

inline Tensor halves(const Ints& shape, const std::vector<float>& values) {
  return floats(shape, values).cast(DType::f16);
}

/// A model of one node, which is loaded without knowing the sizes of its inputs.
struct Layer {
  std::string op;
  Messages attributes{};
  Names outputs{"y"};
  int opset = 24;
  std::string domain{};
  bool declares_ranks = false;

  /// An empty tensor is an input that is left out.
  Tensors operator()(const Tensors& ports) const {
    const std::map<DType, int> codes{
        {DType::f32, 1}, {DType::i32, 6}, {DType::i64, 7}, {DType::boolean, 9}, {DType::f16, 10}};
    Names names;
    Messages declared;
    Tensors inputs;
    for (const Tensor& port : ports) {
      names.push_back(port ? std::to_string(names.size()) : "");
      if (!port) continue;
      const int code = codes.at(port.dtype());
      const Message shapeless = Message().add(1, Message().add(1, code));
      declared.push_back(declares_ranks
                             ? value(names.back(), Shape::of_rank(port.type().shape.rank()), code)
                             : Message().add(1, names.back()).add(2, shapeless));
      inputs.push_back(port);
    }
    Messages results;
    for (const std::string& name : outputs) {
      if (!name.empty()) results.push_back(value(name));
    }
    const Message proto =
        graph({node(op, names, outputs, attributes).add(7, domain)}, declared, results);
    return Model(load_onnx(Folder().write("model.onnx", model(proto, opset)))).run(inputs);
  }
};

inline Layer microsoft(const std::string& op, const Messages& attributes,
                       const Names& outputs = {"y"}) {
  return {op, attributes, outputs, 17, "com.microsoft"};
}

}  // namespace tenon::test
