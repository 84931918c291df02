#include "scaffold/python.hpp"

#include <algorithm>

#include "scaffold/python_templates.hpp"

namespace tenon::scaffold {
namespace {

/// Those of Python's keywords that C++ lacks.
bool is_python_keyword(std::string_view name) {
  constexpr std::string_view keywords[]{"as",       "assert", "async",  "await",   "def",
                                        "del",      "elif",   "except", "finally", "from",
                                        "global",   "import", "in",     "is",      "lambda",
                                        "nonlocal", "pass",   "raise",  "with",    "yield"};
  return std::ranges::count(keywords, name) > 0;
}

/// Returns NumPy's name for a port's type. Where there is a choice it takes the one that suits
/// finite differences.
std::string numpy_type(const Spec& spec, const PortSpec& port) {
  std::optional<DType> dtype = detail::find_dtype(port.type);
  for (const TypeSpec& type : spec.types) {
    if (type.name != port.type) continue;
    dtype = type.allowed.members()[0];
    for (const DType better : {DType::f32, DType::f64}) {
      if (type.allowed.contains(better)) dtype = better;
    }
  }
  const DType chosen = dtype.value_or(DType::f32);
  if (chosen == DType::boolean) return "bool";
  const std::string kind = is_complex(chosen)      ? "complex"
                           : chosen == DType::bf16 ? "bfloat"
                           : is_float(chosen)      ? "float"
                           : chosen < DType::u8    ? "int"
                                                   : "uint";
  return detail::concat(kind, bit_width(chosen));
}

std::int64_t value_of(const Spec& spec, std::string_view attribute, std::int64_t otherwise) {
  const AttributeSpec* found = spec.integer_attribute(attribute);
  return found != nullptr ? std::get<std::int64_t>(found->initial) : otherwise;
}

/// Returns a line of Python for each input tensor.
std::string samples(const Spec& spec) {
  std::map<std::string, std::int64_t> named;
  const auto size_of_axis = [&](const Dimension& axis) {
    if (axis.size >= 0) return axis.size;
    const std::int64_t unused = 4 + std::ssize(named);
    return named.try_emplace(axis.name, value_of(spec, axis.name, unused)).first->second;
  };
  std::string lines;
  int seed = 0;
  for (const PortSpec& port : spec.inputs) {
    const std::string sizes = port.shape ? detail::join(*port.shape, ", ", size_of_axis) : "3, 4";
    for (std::int64_t i = 0; i < value_of(spec, port.count, 1); ++i) {
      lines += detail::concat("\n    sample([", sizes, "], \"", numpy_type(spec, port), "\", ",
                              seed++, "),");
    }
  }
  return lines;
}

}  // namespace

void add_python_files(const Spec& spec, std::map<std::string, std::string>& files) {
  require(std::ranges::none_of(spec.inputs, &PortSpec::is_mutable),
          "--python needs an operator that writes to no input, but this one has a Ref");
  require(!is_python_keyword(spec.library), "--python cannot name a package ", spec.library);
  const std::string op = snake_case(spec.name);
  const std::string scope = detail::concat(spec.project, "::", spec.library, "::");
  const bool is_kernel = files.contains(op + "_kernels.hpp");
  const Substitutions substitutions{
      {"library", spec.library},
      {"name", spec.name},
      {"op", op},
      {"function", is_python_keyword(op) ? op + "_" : op},
      {"header", op + (is_kernel ? "_kernels.hpp" : ".hpp")},
      {"registry",
       is_kernel ? scope + "registry()" : "tenon::operators<" + scope + spec.name + ">"},
      {"samples", samples(spec)},
      // A kernel has no gradient until its author writes one.
      {"gradient_test", std::string(is_kernel ? "" : templates::python_gradient_test)}};
  files["meson.build"] += fill(templates::library_build, substitutions);
  files[op + "_library.cpp"] = fill(templates::library, substitutions);
  files["__init__.py"] = fill(templates::package, substitutions);
  files["test_" + op + ".py"] = fill(templates::python_test, substitutions);
}

}  // namespace tenon::scaffold
