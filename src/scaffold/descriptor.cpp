#include "scaffold/descriptor.hpp"

#include <cmath>
#include <set>

#include "scaffold/cpp_text.hpp"

namespace tenon::scaffold {
namespace {

using detail::concat;
using detail::join;
using Kind = AttributeSpec::Kind;

constexpr std::string_view header_template = R"(#pragma once

#include <tenon/graph/graph.hpp>

namespace @project@::@library@ {

namespace math = tenon::math;

struct @name@ {
  static constexpr auto sig = tenon::signature({
      .name = "@name@",
      .types = {@types@},
      .inputs = {@inputs@},
      .outputs = {@outputs@},
      .doc = @doc@,
  });
@members@};

}  // namespace @project@::@library@
)";

std::string header_name(const Spec& spec) { return snake_case(spec.name) + ".hpp"; }

bool has_dimension(const std::vector<PortSpec>& ports, const std::string& name) {
  return std::ranges::any_of(ports, [&](const PortSpec& port) {
    return port.shape && std::ranges::count(*port.shape, name, &Dimension::name) > 0;
  });
}

/// Tenon's signatures have no wildcard, so `null` gets a name that no other dimension has.
std::string dimension_text(const Spec& spec, const PortSpec& port, int axis, const Dimension& dim) {
  if (!dim.is_null()) return dim.name.empty() ? concat(dim.size) : dim.name;
  std::string name = concat(port.name, "_", axis);
  while (has_dimension(spec.inputs, name) || has_dimension(spec.outputs, name)) name += "_";
  return name;
}

std::string ports_text(const Spec& spec, const std::vector<PortSpec>& ports, int indent) {
  return join(ports, ",\n" + std::string(indent, ' '), [&](const PortSpec& port) {
    int axis = 0;
    const auto dim = [&](const Dimension& each) {
      return dimension_text(spec, port, axis++, each);
    };
    return concat("\"", port.is_mutable ? "mutable " : "", port.name,
                  port.count.empty() ? "" : "...", ": ", port.type,
                  port.shape ? "[" + join(*port.shape, ", ", dim) + "]" : "", "\"");
  });
}

std::string type_text(const TypeSpec& type) {
  return concat("\"", type.name, ": {", join(type.allowed.members(), ", "), "}",
                type.fallback ? " = " + to_string(*type.fallback) : "", "\"");
}

std::string number_literal(std::int64_t value) {
  return value == INT64_MIN ? "INT64_MIN" : concat(value);
}

std::string number_literal(double value) {
  if (std::isnan(value)) return "std::numeric_limits<float>::quiet_NaN()";
  if (std::isinf(value))
    return concat(value < 0 ? "-" : "", "std::numeric_limits<float>::infinity()");
  const std::string digits = detail::number_text(static_cast<float>(value));
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0F" : "F");
}

/// Names the enumerators of a choice: in snake case if that gives distinct identifiers, and
/// otherwise by number.
std::vector<std::string> enumerators(const AttributeSpec& attribute) {
  std::vector<std::string> names;
  for (const std::string& choice : attribute.choices) names.push_back(snake_case(choice));
  if (!std::ranges::all_of(names, is_identifier) ||
      std::set(names.begin(), names.end()).size() < names.size()) {
    for (std::size_t i = 0; i < names.size(); ++i) names[i] = concat("choice_", i);
  }
  return names;
}

std::string choice_member(const Spec& spec, const AttributeSpec& attribute) {
  // The enumeration is named after its attribute, unless that name would clash: with a member, with
  // the descriptor, or with another enumeration, as those of `a_b` and `aB` would.
  std::string type = camel_case(attribute.name);
  const auto is_alike = [&](const AttributeSpec& other) { return camel_case(other.name) == type; };
  if (type == attribute.name || type == spec.name || !is_identifier(type) ||
      std::ranges::count_if(spec.attributes, is_alike) > 1) {
    type = concat("Choice", &attribute - spec.attributes.data());
  }
  const std::vector<std::string> names = enumerators(attribute);
  const auto chosen =
      std::ranges::find(attribute.choices, std::get<std::string>(attribute.initial));
  return concat("  enum class ", type, " { ", join(names, ", "), " };\n  ", type, " ",
                variable_name(spec, attribute.name), " = ", type,
                "::", names[chosen - attribute.choices.begin()], ";\n");
}

std::string member(const Spec& spec, const AttributeSpec& attribute) {
  const AttributeValue& value = attribute.initial;
  const auto line = [&](std::string_view type, const std::string& initialiser) {
    return concat("  ", type, " ", variable_name(spec, attribute.name), initialiser, ";\n");
  };
  const auto braced = [](const auto& numbers) {
    return "{" + join(numbers, ", ", [](auto each) { return number_literal(each); }) + "}";
  };
  using Integers = std::vector<std::int64_t>;
  switch (attribute.kind) {
    case Kind::integer:
      return line("std::int64_t", " = " + number_literal(std::get<std::int64_t>(value)));
    case Kind::real: return line("float", " = " + number_literal(std::get<double>(value)));
    case Kind::boolean: return line("bool", std::get<bool>(value) ? " = true" : " = false");
    case Kind::text:
      return line("std::string", " = " + string_literal(std::get<std::string>(value), 6));
    case Kind::choice: return choice_member(spec, attribute);
    case Kind::shape: return line("tenon::Ints", braced(std::get<Integers>(value)));
    case Kind::tensor: return line("tenon::Tensor", "{}");
    case Kind::reals:
      return line("std::vector<float>", braced(std::get<std::vector<double>>(value)));
    default: return line("std::vector<std::int64_t>", braced(std::get<Integers>(value)));
  }
}

std::string field_options(const AttributeSpec& attribute) {
  if (attribute.kind == Kind::choice) {
    return ", {.choices = " + string_literal(join(attribute.choices, "|"), 10) + "}";
  }
  if (attribute.kind == Kind::shape) return ", {.min = -1}";
  if (attribute.kind == Kind::booleans) return ", {.min = 0, .max = 1}";
  if (attribute.kind != Kind::integer || !attribute.min) return "";
  return concat(", {.min = ", static_cast<double>(*attribute.min), "}");
}

std::string attributes(const Spec& spec) {
  if (spec.attributes.empty()) return "";
  const auto field = [&](const AttributeSpec& attribute) {
    return concat("\n      tenon::field(\"", attribute.name, "\", &", spec.name,
                  "::", variable_name(spec, attribute.name), field_options(attribute), ")");
  };
  return concat(
      "\n", join(spec.attributes, "", [&](const auto& each) { return member(spec, each); }),
      "  static constexpr auto attrs = tenon::fields(", join(spec.attributes, ",", field), ");\n");
}

std::string count_hook(const Spec& spec, std::string_view side,
                       const std::vector<PortSpec>& ports) {
  if (ports.empty() || ports.back().count.empty()) return "";
  return concat("\n  int ", side, "_count() const { return ",
                ports.size() > 1 ? concat(ports.size() - 1, " + ") : "", "static_cast<int>(",
                variable_name(spec, ports.back().count), "); }\n");
}

/// Returns the lines of `infer` that size each dimension which is named after an attribute.
std::string sized_by_attributes(const Spec& spec, std::string_view side,
                                const std::vector<PortSpec>& ports) {
  const auto is_attribute = [&](const Dimension& dim) {
    return spec.integer_attribute(dim.name) != nullptr;
  };
  const auto size = [&](const Dimension& dim) {
    return is_attribute(dim) ? variable_name(spec, dim.name) : "tenon::Dim()";
  };
  std::string lines;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const auto& shape = ports[i].shape;
    if (!shape || std::ranges::none_of(*shape, is_attribute)) continue;
    lines += concat("    types.refine_", side, "(", i, ", {", join(*shape, ", ", size), "});\n");
  }
  return lines;
}

/// Returns example calls for the outputs whose shapes the signature does not settle.
std::string open_outputs(const Spec& spec) {
  const auto is_open = [&](const Dimension& dim) {
    return dim.size < 0 && (dim.is_null() || (!has_dimension(spec.inputs, dim.name) &&
                                              spec.integer_attribute(dim.name) == nullptr));
  };
  std::string advice;
  for (std::size_t i = 0; i < spec.outputs.size(); ++i) {
    const auto& shape = spec.outputs[i].shape;
    if (shape && std::ranges::none_of(*shape, is_open)) continue;
    const auto size = [](const Dimension& dim) { return dim.size < 0 ? "size" : concat(dim.size); };
    advice += concat("\n  types.refine_output(", i, ", {",
                     shape ? join(*shape, ", ", size) : "size...", "});");
  }
  return advice;
}

std::string shape_rule(const Spec& spec, Form form) {
  std::string lines;
  for (const AttributeSpec& each : spec.attributes) {
    if (!each.is_list() || each.min.value_or(0) <= 0) continue;
    lines += concat("    tenon::require(", variable_name(spec, each.name),
                    ".size() >= ", each.min.value_or(0), ", \"", each.name, " needs at least ",
                    each.min.value_or(0), " values\");\n");
  }
  lines += sized_by_attributes(spec, "input", spec.inputs);
  lines += sized_by_attributes(spec, "output", spec.outputs);
  if (form == Form::formula) {
    if (!lines.empty()) {
      // An `infer` hook replaces the broadcasting that formulas have by default, so it must do that
      // too.
      lines +=
          "    tenon::Shape all;\n"
          "    for (int i = 0; i < types.input_count(); ++i) all = tenon::broadcast(all, "
          "types.input(i));\n"
          "    types.refine_output(0, all);\n";
    }
  } else if (const std::string calls = open_outputs(spec); !calls.empty()) {
    lines += placeholder(spec, "shape rule",
                         "Give the sizes that the signature leaves open. Axis j of input i is "
                         "types.input(i)[j]." +
                             calls,
                         header_name(spec));
  }
  if (lines.empty()) return "";
  return "\n  void infer([[maybe_unused]] tenon::Inference& types) const {\n" + lines + "  }\n";
}

std::string traced_body(const Spec& spec, Form form) {
  const auto parameter = [&](const PortSpec& port) {
    return "[[maybe_unused]] auto " + variable_name(spec, port.name);
  };
  const std::string first = variable_name(spec, spec.inputs[0].name);
  const std::string& output = spec.outputs[0].name;
  const std::string parameters =
      join(spec.inputs, ",\n" + std::string(form == Form::formula ? 18 : 15, ' '), parameter);
  const std::string rules = "Use the functions of math::, and branch only through math::where.";
  if (form == Form::formula) {
    return concat(
        "\n  auto operator()(", parameters, ") const {\n",
        placeholder(spec, "body",
                    concat("Return one element of ", output, " from one of each input.\n", rules),
                    header_name(spec), "return 0;"),
        "  }\n");
  }
  const std::string reading =
      concat("Read an input as in ", first, "(i, ...), and ask its sizes with ", first,
             ".extent(axis).\n");
  const std::string gap = ",\n" + std::string(15, ' ');
  if (form == Form::scatter) {
    const std::string advice =
        concat("Inside math::for_each(count, [&](auto i) { ... }), add to the outputs, as in\n",
               variable_name(spec, output), "(position, ...) += value.\n", reading, rules);
    return concat("\n  void scatter(", parameters, gap, join(spec.outputs, gap, parameter),
                  ") const {\n", placeholder(spec, "body", advice, header_name(spec), ""), "  }\n");
  }
  const std::string advice =
      concat("Return the element of ",
             join(spec.outputs, " and of ", [](const PortSpec& port) { return port.name; }),
             " at index, an array with a position for each axis.\n", reading,
             "Loop with math::sum, math::scan and the like.\n", rules);
  const std::string zeros = join(spec.outputs, ", ", [](const PortSpec& /*port*/) { return "0"; });
  return concat(
      "\n  auto element([[maybe_unused]] auto index", gap, parameters, ") const {\n",
      placeholder(spec, "body", advice, header_name(spec),
                  spec.outputs.size() == 1 ? "return 0;" : "return std::tuple{" + zeros + "};"),
      "  }\n");
}

/// True if each output's shape starts as the shortest does, so that one index serves them all.
bool share_an_index(const std::vector<PortSpec>& outputs) {
  const auto is_same = [](const Dimension& a, const Dimension& b) {
    return !a.is_null() && a.name == b.name && a.size == b.size;
  };
  for (const PortSpec& port : outputs) {
    const auto& first = outputs[0].shape;
    if (!port.shape || !first) return false;
    const auto [own, other] = std::ranges::mismatch(*port.shape, *first, is_same);
    if (&port != outputs.data() && own != port.shape->end() && other != first->end()) return false;
  }
  return true;
}

}  // namespace

bool can_be_traced(const Spec& spec) {
  const auto is_plain = [](const PortSpec& port) { return port.count.empty() && !port.is_mutable; };
  return !spec.inputs.empty() && !spec.outputs.empty() &&
         std::ranges::all_of(spec.inputs, is_plain) && std::ranges::all_of(spec.outputs, is_plain);
}

Form best_form(const Spec& spec) {
  if (!can_be_traced(spec)) return Form::kernel;
  if (share_an_index(spec.outputs)) return Form::indexed;
  const auto has_shape = [](const PortSpec& port) { return port.shape.has_value(); };
  return spec.outputs.size() > 1 || std::ranges::any_of(spec.inputs, has_shape) ? Form::kernel
                                                                                : Form::formula;
}

std::string variable_name(const Spec& spec, const std::string& name) {
  static const std::set<std::string_view> needed{
      // Members of descriptors.
      "sig", "attrs", "element", "scatter", "compose", "compute", "compute_raw", "trace", "lower",
      "infer", "gradient", "in_training", "rules", "layouts", "relayout", "axis_map", "axis_roles",
      "input_count", "output_count", "input_annotations", "scratch",
      // Variables of the generated functions.
      "index", "types", "all", "i", "op", "stream", "count", "blocks", "threads", "block_size",
      "kernel"};
  if (!needed.contains(name) && name != spec.name) return name;
  std::string other = name + "_value";
  const auto is_declared = [&](const auto& each) { return each.name == other; };
  while (std::ranges::any_of(spec.inputs, is_declared) ||
         std::ranges::any_of(spec.outputs, is_declared) ||
         std::ranges::any_of(spec.attributes, is_declared)) {
    other += "2";
  }
  return other;
}

std::string placeholder(const Spec& spec, std::string_view part, std::string_view advice,
                        const std::string& file, std::string_view ending) {
  std::string lines = concat("    // BEGIN ", part, ": write it in place of these lines.\n    // ");
  for (const char c : advice) lines += c == '\n' ? "\n    // " : std::string(1, c);
  lines += concat("\n    tenon::fail(\"the ", part, " of ", spec.name,
                  " has not been written: see ", file, "\");\n");
  if (!ending.empty()) lines += concat("    ", ending, "\n");
  return concat(lines, "    // END ", part, "\n");
}

std::string descriptor_source(const Spec& spec, Form form) {
  return fill(header_template,
              {{"project", spec.project},
               {"library", spec.library},
               {"name", spec.name},
               {"types", join(spec.types, ", ", type_text)},
               {"inputs", ports_text(spec, spec.inputs, 17)},
               {"outputs", ports_text(spec, spec.outputs, 18)},
               {"doc", string_literal(spec.doc, 13)},
               {"members", attributes(spec) + count_hook(spec, "input", spec.inputs) +
                               count_hook(spec, "output", spec.outputs) + shape_rule(spec, form) +
                               (form == Form::kernel ? "" : traced_body(spec, form))}});
}

}  // namespace tenon::scaffold
