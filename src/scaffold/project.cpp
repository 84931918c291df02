#include "scaffold/project.hpp"

#include "scaffold/cpp_text.hpp"
#include "scaffold/descriptor.hpp"
#include "scaffold/templates.hpp"

namespace tenon::scaffold {
namespace {

using detail::concat;
using detail::join;

std::string next_line(int indent) { return ",\n" + std::string(indent, ' '); }

/// Lists a dtype for each type variable that no input fixes: its default, or else its first type.
std::string chosen_types(const Spec& spec) {
  std::vector<std::string> chosen;
  for (const TypeSpec& type : spec.types) {
    if (std::ranges::count(spec.inputs, type.name, &PortSpec::type) > 0) continue;
    const DType dtype = type.fallback.value_or(type.allowed.members()[0]);
    chosen.push_back("tenon::DType::" + (dtype == DType::boolean ? "boolean" : to_string(dtype)));
  }
  return join(chosen, ", ");
}

std::string shape_test(const Spec& spec, Substitutions substitutions) {
  std::string refusals;
  for (std::size_t i = 0; i < spec.inputs.size(); ++i) {
    const PortSpec& port = spec.inputs[i];
    if (!port.shape || !port.count.empty()) continue;
    refusals +=
        concat("  CHECK_THROWS_WITH(add_with(", i, ", ", (port.shape->size() + 1) % max_rank,
               "), doctest::Contains(\"", port.name, " must have shape\"));\n");
  }
  if (refusals.empty()) return "";
  const bool writes = std::ranges::any_of(spec.inputs, &PortSpec::is_mutable);
  substitutions.insert({{"refusals", refusals},
                        {"chosen", chosen_types(spec)},
                        {"leaf", writes ? "variable" : "input"}});
  return fill(templates::shape_test, substitutions);
}

std::string cpu_source(const Spec& spec, Substitutions substitutions, bool with_cuda) {
  std::string views;
  for (const PortSpec& port : spec.inputs) {
    views += concat(next_line(18), "[[maybe_unused]] ", port.is_mutable ? "" : "const ", "auto& ",
                    variable_name(spec, port.name));
  }
  for (const PortSpec& port : spec.outputs) {
    views += concat(next_line(18), "[[maybe_unused]] auto& ", variable_name(spec, port.name));
  }
  const std::string body =
      placeholder(spec, "body",
                  "Set every element of each output. A port is an xtensor view, as in x(i, j) and\n"
                  "x.shape(0), or a range of views if it is a list. The attributes are in op.",
                  substitutions.at("header"));
  substitutions.insert(
      {{"views", views},
       {"body", body},
       {"cuda_include", with_cuda ? "#include <tenon/op/cuda_kernel.hpp>\n" : ""},
       {"registry",
        fill(with_cuda ? templates::cuda_registry : templates::cpu_registry, substitutions)}});
  return fill(templates::kernels, substitutions);
}

/// Generates the `.cu` file. Its kernel gets the descriptor and a pointer for each port, but it is
/// left to the author to pass a list of tensors.
std::string cuda_source(const Spec& spec, Substitutions substitutions) {
  std::vector<std::string> parameters;
  std::vector<std::string> elements;
  std::string count = "1";
  if (std::ranges::all_of(spec.attributes, &AttributeSpec::is_plain_data)) {
    substitutions["pointers"] = concat(next_line(23), "[[maybe_unused]] ", spec.name, " op");
    substitutions["arguments"] = ", op";
  }
  for (const auto* ports : {&spec.inputs, &spec.outputs}) {
    for (const PortSpec& port : *ports) {
      const std::string name = variable_name(spec, port.name);
      substitutions["device_views"] += concat(next_line(18), "[[maybe_unused]] auto ", name);
      if (!port.count.empty()) continue;
      const std::string type = concat("Element", parameters.size());
      const bool is_read = ports == &spec.inputs && !port.is_mutable;
      parameters.push_back("class " + type);
      elements.push_back(concat("decltype(", name, ".data)"));
      substitutions["pointers"] +=
          concat(next_line(23), "[[maybe_unused]] ", is_read ? "const " : "", type, "* ", name);
      substitutions["arguments"] += concat(", ", name, ".data");
      if (count == "1" || &port == spec.outputs.data()) count = name + ".size";
    }
  }
  substitutions.insert(
      {{"template", parameters.empty() ? "" : "template <" + join(parameters, ", ") + ">\n"},
       {"elements", join(elements, ", ")},
       {"count", count},
       {"device_views", ""},
       {"pointers", ""},
       {"arguments", ""}});
  return fill(templates::cuda, substitutions);
}

}  // namespace

std::map<std::string, std::string> project_files(const Spec& spec, bool with_cuda, bool scatters) {
  require(!scatters || can_be_traced(spec),
          "--scatter needs inputs and outputs, none of them a list or a Ref");
  const Form form = with_cuda ? Form::kernel : scatters ? Form::scatter : best_form(spec);
  const std::string op = snake_case(spec.name);
  const std::string scope = concat(spec.project, "::", spec.library, "::");
  std::string macro = op + "_has_cuda";
  std::ranges::transform(macro, macro.begin(), [](char c) { return std::toupper(c); });
  Substitutions substitutions{
      {"project", spec.project},
      {"library", spec.library},
      {"name", spec.name},
      {"qualified", scope + spec.name},
      {"op", op},
      {"macro", macro},
      {"header", op + (form == Form::kernel ? "_kernels.hpp" : ".hpp")},
      {"registry_option", form == Form::kernel ? ".registry = " + scope + "registry()" : ""}};
  substitutions["cuda_build"] = with_cuda ? fill(templates::cuda_build, substitutions) : "";
  substitutions["shape_test"] = shape_test(spec, substitutions);

  std::map<std::string, std::string> files{
      {"meson.build", fill(templates::build, substitutions)},
      {op + ".hpp", descriptor_source(spec, form)},
      {op + "_test.cpp", fill(templates::test, substitutions)},
      {op + "_bench.cpp", fill(templates::bench, substitutions)}};
  if (form == Form::kernel)
    files[substitutions["header"]] = cpu_source(spec, substitutions, with_cuda);
  if (with_cuda) {
    files[op + "_cuda.cu"] = cuda_source(spec, substitutions);
    files["meson_options.txt"] = templates::options;
  }
  return files;
}

}  // namespace tenon::scaffold
