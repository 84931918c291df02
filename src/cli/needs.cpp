#include "cli/needs.hpp"

#include <fmt/core.h>

#include <tenon/io/mxnet.hpp>
#include <tenon/io/onnx.hpp>

#include "io/file.hpp"
#include "io/mxnet/upgrade.hpp"
#include "io/onnx/outline.hpp"
#include "io/onnx/tensor.hpp"
#include "io/onnx/vocabulary.hpp"
#include "io/symbol/symbol.hpp"
#include "io/values/datum_proto.hpp"

namespace tenon::cli {
namespace {

struct Family {
  std::string_view name;
  Registry registry;
};
using Families = std::vector<Family>;
using Names = std::set<std::string>;

#define FAMILY(name) \
  Family { #name, name }

Families onnx_families() {
  using namespace onnx_ops;
  return {FAMILY(structural),       FAMILY(control),  FAMILY(selection),     FAMILY(arithmetic),
          FAMILY(quantisation),     FAMILY(logic),    FAMILY(activation),    FAMILY(shaping),
          FAMILY(movement),         FAMILY(indexing), FAMILY(rearrangement), FAMILY(cumulative),
          FAMILY(sampling),         FAMILY(signals),  FAMILY(randomness),    FAMILY(reduction),
          FAMILY(normalisation),    FAMILY(loss),     FAMILY(recurrence),    FAMILY(attention),
          FAMILY(transformers),     FAMILY(linear),   FAMILY(convolution),   FAMILY(pooling),
          FAMILY(resizing),         FAMILY(training), FAMILY(images),        FAMILY(fusions),
          FAMILY(linear_attention), FAMILY(experts),  FAMILY(opset_6),       FAMILY(sequences),
          FAMILY(strings),          FAMILY(regex),    FAMILY(classical),     FAMILY(text_features)};
}

Families mxnet_families() {
  using namespace mxnet_ops;
  return {FAMILY(structural), FAMILY(arithmetic),  FAMILY(logic),     FAMILY(activation),
          FAMILY(shaping),    FAMILY(movement),    FAMILY(reduction), FAMILY(normalisation),
          FAMILY(linear),     FAMILY(convolution), FAMILY(pooling),   FAMILY(resizing),
          FAMILY(recurrence)};
}

#undef FAMILY

/// Whether the node makes strings, though its operator is an ordinary one.
bool makes_strings(const detail::onnx::NodeProto& node) {
  return std::ranges::any_of(node.attributes, [&](const auto& named) {
    const auto& [name, attribute] = named;
    return name.starts_with("value_string") ||
           (attribute.tensor && detail::onnx::holds_strings(*attribute.tensor)) ||
           (node.op == "Cast" && name == "to" &&
            attribute.plain == AttributeValue(detail::onnx::string_code));
  });
}

void add_names(const detail::onnx::GraphProto& graph, Names& names) {
  // Ordinary operators take other values than numbers once a family for those is named. Each of
  // these two operators stands for its own.
  for (const detail::onnx::ValueInfo& input : graph.inputs) {
    const DatumType type = detail::onnx::decode_datum_type(input.type);
    if (type.kind == DatumType::Kind::tensor) continue;
    names.insert(to_string(type).find("string") != std::string::npos ? "StringConcat" : "Optional");
  }
  if (std::ranges::any_of(graph.initialisers, detail::onnx::holds_strings) ||
      std::ranges::any_of(graph.nodes, makes_strings))
    names.insert("StringConcat");
  for (const detail::onnx::NodeProto& node : graph.nodes) {
    names.insert(detail::onnx::qualified_name(node.domain, node.op));
    for (const auto& [key, attribute] : node.attributes) {
      if (attribute.graph) add_names(*attribute.graph, names);
    }
  }
}

void add_names(const detail::SymbolGraph& graph, Names& names) {
  for (const detail::SymbolNode& node : graph.nodes) {
    // No family has a user's operator, even if one has its namesake.
    if (!node.is_variable())
      names.insert(node.op + (node.origin == "user" ? " (a user's own)" : ""));
    for (const detail::SymbolGraph& nested : node.subgraphs) add_names(nested, names);
  }
}

/// `known` gives the operators of the format that a registry loads.
void print_registry(std::string_view space, const Families& families, Names names,
                    const auto& known) {
  std::vector<std::string> chosen;
  for (const Family& family : families) {
    std::size_t served = 0;
    for (const std::string_view name : known(family.registry))
      served += names.erase(std::string(name));
    if (served > 0) chosen.push_back(fmt::format("tenon::{}::{}", space, family.name));
  }
  if (!names.empty()) throw Unsupported("unsupported operators: " + detail::join(names, ", "));
  if (chosen.empty()) chosen.emplace_back("tenon::operators<>");
  fmt::print(
      "#pragma once\n\n#include <tenon/tenon.hpp>\n\ninline constexpr auto model_ops =\n    {};\n",
      detail::join(chosen, " |\n    "));
}

void print_for_onnx(std::string_view bytes) {
  const detail::onnx::ModelProto model = detail::onnx::decode_model(bytes, {});
  Names names;
  add_names(model.graph, names);
  for (const auto& [key, function] : model.functions) add_names(function.body, names);
  for (const auto& [key, function] : model.functions) {
    names.erase(detail::onnx::qualified_name(key[0], key[1]));
  }
  for (const auto& [name, mapping] :
       detail::mappings_of<detail::onnx::Mapping>(onnx_ops::opset_6)) {
    const std::string namesake(name.substr(name.find('.') + 1));
    if (model.opset <= 6 && names.contains(namesake)) names.emplace(name);
  }
  print_registry("onnx_ops", onnx_families(), names, [](const Registry& registry) {
    std::vector<std::string_view> known;
    for (const auto& each : detail::mappings_of<detail::onnx::Mapping>(registry)) {
      known.push_back(each.first);
    }
    return known;
  });
}

void print_for_symbol(std::string_view text) {
  const detail::SymbolFile file = detail::decode_symbol(text, {});
  Names names;
  add_names(file.graph, names);
  if (file.tenon_version == 0) {
    Names current;
    for (const std::string& name : names) current.emplace(detail::mxnet::canonical_name(name));
    return print_registry("mxnet_ops", mxnet_families(), current, mxnet_operator_names);
  }
  // Between them, ONNX's families have every operator but those that no format maps onto.
  Families families = onnx_families();
  std::ranges::find(families, "convolution", &Family::name)->registry = ops::convolution;
  families.insert(families.end(), {{"complex", ops::complex},
                                   {"loops", ops::loops},
                                   {"flex_attention", ops::flex_attention},
                                   {"streaming", ops::streaming},
                                   {"fourier", ops::fourier},
                                   {"linalg", ops::linalg},
                                   {"special", ops::special}});
  print_registry("ops", families, names, [](const Registry& registry) {
    std::vector<std::string_view> known;
    for (const Op& op : registry.all()) known.push_back(op.name());
    return known;
  });
}

}  // namespace

void print_registry_for(const std::filesystem::path& model) {
  detail::about_file(model, [&] {
    const detail::InputFile file(model);
    if (detail::has_extension(model, ".json")) return print_for_symbol(detail::read_file(file));
    print_for_onnx(detail::onnx::read_outline(file));
  });
}

}  // namespace tenon::cli
