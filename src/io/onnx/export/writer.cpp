#include "io/onnx/export/writer.hpp"

#include <protozero/pbf_writer.hpp>

#include "io/onnx/tensor.hpp"

namespace tenon::detail::onnx {
namespace {

using protozero::pbf_writer;

template <class Fill>
std::string message(const Fill& fill) {
  std::string bytes;
  pbf_writer writer(bytes);
  fill(writer);
  return bytes;
}

std::string encode_attribute(std::string_view name, const Attribute& value) {
  // The code of each type is one less than the number of its field.
  enum : std::uint8_t {
    name_field = 1,
    f = 2,
    i = 3,
    s = 4,
    t = 5,
    g = 6,
    floats = 7,
    ints = 8,
    type = 20
  };
  return message([&](pbf_writer& out) {
    out.add_string(name_field, std::string(name));
    out.add_int64(type, std::array{i, f, s, ints, g, floats, t}.at(value.index()) - 1);
    if (const auto* integer = std::get_if<std::int64_t>(&value)) out.add_int64(i, *integer);
    if (const auto* real = std::get_if<float>(&value)) out.add_float(f, *real);
    if (const auto* text = std::get_if<std::string>(&value)) out.add_string(s, *text);
    if (const auto* graph = std::get_if<GraphMessage>(&value)) out.add_message(g, graph->bytes);
    if (const auto* list = std::get_if<std::vector<std::int64_t>>(&value)) {
      for (const std::int64_t item : *list) out.add_int64(ints, item);
    }
    if (const auto* list = std::get_if<std::vector<float>>(&value)) {
      for (const float item : *list) out.add_float(floats, item);
    }
    if (const auto* tensor = std::get_if<Tensor>(&value))
      out.add_message(t, encode_tensor(*tensor));
  });
}

std::string encode_shape(const Shape& shape) {
  enum : std::uint8_t { dim = 1, value = 1, param = 2 };
  return message([&](pbf_writer& out) {
    for (const Dim& each : shape) {
      out.add_message(dim, message([&](pbf_writer& axis) {
                        if (each.known()) axis.add_int64(value, each.size());
                        if (!each.known() && !each.name().empty())
                          axis.add_string(param, std::string(each.name()));
                      }));
    }
  });
}

/// Tenon's casts round to nearest and do not saturate, which are not ONNX's defaults.
Attributes cast_attributes(ModelWriter& model, DType to) {
  Attributes attributes{{"to", model.code_of(to)}};
  if (to >= DType::f8e4m3 && to <= DType::f8e8m0) attributes["saturate"] = flag(false);
  if (to == DType::f8e8m0) attributes["round_mode"] = std::string("nearest");
  return attributes;
}

}  // namespace

std::string ModelWriter::fresh_name(const std::string& wish) {
  const std::string stem = wish.empty() ? "value" : wish;
  std::string name = stem;
  while (!taken_.try_emplace(name).second) name = concat(stem, "_", ++taken_[stem]);
  return name;
}

std::string ModelWriter::constant(const Tensor& value, const std::string& wish) {
  code_of(value.dtype());
  std::string& name = names_by_address_[value.data()];
  if (const Tensor* same = find_constant(name); same != nullptr && same->type() == value.type())
    return name;
  name = fresh_name(wish);
  initialisers_.emplace_back(name, value);
  constants_by_name_[name] = value;
  return name;
}

const Tensor* ModelWriter::find_constant(const std::string& name) const {
  const auto found = constants_by_name_.find(name);
  return found == constants_by_name_.end() ? nullptr : &found->second;
}

std::int64_t ModelWriter::code_of(DType dtype) {
  if (dtype == DType::f4e2m1) need_opset(23);
  if (dtype == DType::f8e8m0) need_opset(24);
  if (bit_width(dtype) == 2) need_opset(25);
  return code_of_dtype(dtype);
}

void ModelWriter::set_default(const std::string& input, const Tensor& value) {
  initialisers_.emplace_back(input, value);
}

void GraphWriter::add_named(std::string_view op, const Names& inputs, const Names& outputs,
                            const Attributes& attributes) {
  enum : std::uint8_t { node = 1, input = 1, output = 2, name = 3, op_type = 4, attribute = 5 };
  enum : std::uint8_t { domain = 7 };
  std::string own_domain;
  if (const std::size_t dot = op.rfind('.'); dot != std::string_view::npos) {
    own_domain = op.substr(0, dot);
    op.remove_prefix(dot + 1);
    model_.need_domain(own_domain);
  }
  pbf_writer(message_).add_message(node, message([&](pbf_writer& out) {
                                     for (const std::string& each : inputs)
                                       out.add_string(input, each);
                                     for (const std::string& each : outputs)
                                       out.add_string(output, each);
                                     out.add_string(name, outputs.at(0));
                                     out.add_string(op_type, std::string(op));
                                     if (!own_domain.empty()) out.add_string(domain, own_domain);
                                     for (const auto& [key, value] : attributes)
                                       out.add_message(attribute, encode_attribute(key, value));
                                   }));
}

Names GraphWriter::add_several(std::string_view op, Names inputs, int outputs,
                               const Attributes& attributes) {
  // Not every engine takes an empty name for a last input that is left out.
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  Names names(outputs);
  for (std::string& name : names) name = model_.fresh_name(stem_);
  add_named(op, inputs, names, attributes);
  return names;
}

std::string GraphWriter::cast(const std::string& x, DType to) {
  return add("Cast", {x}, cast_attributes(model_, to));
}

void GraphWriter::alias(const std::string& x, std::optional<DType> dtype, const std::string& name) {
  // ONNX Runtime has no Identity for most compact types, but it can cast them to themselves.
  if (dtype && is_compact(*dtype)) {
    return add_named("Cast", {x}, {name}, cast_attributes(model_, *dtype));
  }
  add_named("Identity", {x}, {name});
}

std::string GraphWriter::list(std::span<const std::int64_t> values) {
  return model_.constant(
      Tensor::of({std::ssize(values)}, std::vector(values.begin(), values.end())));
}

void GraphWriter::input(const std::string& name, const TensorType& type,
                        const std::string& description) {
  declare(11, name, type, description);
}
void GraphWriter::output(const std::string& name, const TensorType& type,
                         const std::string& description) {
  declare(12, name, type, description);
}

void GraphWriter::declare(unsigned field, const std::string& name, const TensorType& type,
                          const std::string& description) {
  enum : std::uint8_t { name_field = 1, type_field = 2, doc_string = 3 };
  enum : std::uint8_t { tensor_type = 1, elem_type = 1, shape = 2 };
  const std::string tensor = message([&](pbf_writer& out) {
    if (type.dtype) out.add_int64(elem_type, model_.code_of(*type.dtype));
    if (type.shape.has_rank()) out.add_message(shape, encode_shape(type.shape));
  });
  pbf_writer(message_).add_message(field, message([&](pbf_writer& out) {
                                     out.add_string(name_field, name);
                                     out.add_message(type_field, message([&](pbf_writer& any) {
                                                       any.add_message(tensor_type, tensor);
                                                     }));
                                     if (!description.empty())
                                       out.add_string(doc_string, description);
                                   }));
}

GraphMessage GraphWriter::finish(std::string_view name) && {
  pbf_writer(message_).add_string(2, std::string(name));
  return {std::move(message_)};
}

}  // namespace tenon::detail::onnx
