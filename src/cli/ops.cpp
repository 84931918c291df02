#include <cmath>

#include <tenon/io/onnx.hpp>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/needs.hpp"
#include "cli/reference.hpp"

namespace tenon::cli {
namespace {

Json describe_attribute(const Op& op, const detail::AttributeInfo& info) {
  Json json{{"name", info.name}, {"default", to_string(op.attribute(info.name))}};
  if (std::isfinite(info.options.min)) json["min"] = info.options.min;
  if (std::isfinite(info.options.max)) json["max"] = info.options.max;
  if (!info.options.choices.empty()) json["choices"] = info.options.choices;
  if (!info.options.doc.empty()) json["doc"] = info.options.doc;
  return json;
}

Json describe(const Op& op) {
  const Signature& sig = op.sig();
  Json json{{"name", sig.name},
            {"signature", to_string(sig)},
            {"doc", sig.doc},
            {"aliases", std::vector(sig.aliases.begin(), sig.aliases.end())},
            {"support_level", sig.support_level},
            {"types", Json::object()},
            {"attributes", Json::array()}};
  for (const TypeVariable& variable : sig.types) {
    for (const DType dtype : variable.allowed.members()) {
      json["types"][std::string(variable.name)].push_back(to_string(dtype));
    }
  }
  for (const auto& info : op.record().attributes) {
    json["attributes"].push_back(describe_attribute(op, info));
  }
  return json;
}

void print_details(const Op& op) {
  fmt::print("{}\n{}\n\n", to_string(op.sig()), op.sig().doc);
  if (!op.sig().aliases.empty())
    fmt::print("  Also called {}\n", detail::join(op.sig().aliases, ", "));
  const auto print_ports = [](const auto& ports) {
    for (const Port& port : ports) {
      if (!port.doc.empty()) fmt::print("  {}  {}\n", port.name, port.doc);
    }
  };
  print_ports(op.sig().inputs);
  print_ports(op.sig().outputs);
  for (const TypeVariable& variable : op.sig().types) {
    fmt::print("  {}: {}\n", variable.name, to_string(variable.allowed));
  }
  for (const auto& info : op.record().attributes) {
    const std::string notes = attribute_notes(info.options);
    fmt::print("  {} = {}{}{}\n", info.name, to_string(op.attribute(info.name)),
               notes.empty() ? "" : "  ", notes);
  }
}

}  // namespace

int list_ops(const Arguments& arguments) {
  const Registry& registry = arguments.registry;
  if (!arguments.model.empty()) {
    print_registry_for(arguments.model);
  } else if (arguments.markdown) {
    print_reference(arguments.op.empty() ? registry.all() : std::vector{registry.at(arguments.op)});
  } else if (!arguments.op.empty()) {
    const Op op = registry.at(arguments.op);
    if (arguments.json) {
      print_json(describe(op));
    } else {
      print_details(op);
    }
  } else if (arguments.json) {
    Json all = Json::array();
    for (const Op& op : registry.all()) all.push_back(describe(op));
    print_json(all);
  } else {
    for (const Op& op : registry.all()) fmt::print("{}\n", to_string(op.sig()));
    fmt::print("\nFrom ONNX: {}\n", detail::join(onnx_operator_names(registry), ", "));
  }
  return 0;
}

}  // namespace tenon::cli
