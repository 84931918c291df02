/// Reads an operator's spec from YAML, and says on which line any mistake is.

#include <set>
#include <sstream>

#include <dlfcn.h>
#include <nlohmann/json.hpp>
#include <yaml-cpp/yaml.h>

#include <tenon/op/attributes.hpp>

#include "op/attributes.hpp"
#include "scaffold/cpp_text.hpp"
#include "scaffold/grammar.hpp"

namespace tenon::scaffold {
namespace {

using detail::concat;
using detail::in_quotes;

constexpr std::array<std::string_view, 9> keys{"project", "library",        "name",
                                               "doc",     "type_attrs",     "other_attrs",
                                               "inputs",  "op_other_attrs", "outputs"};

/// An Error whose message already starts with its line.
struct LocatedError : Error {
  using Error::Error;
};

template <class Work>
void at_line_of(const YAML::Node& node, const Work& work) {
  try {
    work();
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    throw LocatedError(concat("line ", node.Mark().line + 1, ": ", error.what()));
  }
}

std::string explain(const YAML::Exception& error, const std::string& yaml) {
  std::istringstream lines(yaml);
  std::string line;
  for (int i = 0; i <= error.mark.line && std::getline(lines, line);) ++i;
  const std::string_view rest = std::string_view(line).substr(
      std::min(line.size(), static_cast<std::size_t>(std::max(error.mark.column, 0))));
  std::string cause = error.msg;
  if (rest.starts_with(',')) {
    cause = "there is a stray comma; items that start with a dash need none";
  } else if (line.find('{') != std::string::npos && line.find('"') == std::string::npos) {
    cause += "; an attribute with braces must be in double quotes";
  }
  return concat("line ", error.mark.line + 1, ": ", cause);
}

std::string text_of(const YAML::Node& node, std::string_view what) {
  require(node.IsScalar(), "expected ", what);
  try {
    (void)nlohmann::json(node.Scalar()).dump();
  } catch (const nlohmann::json::type_error&) {
    fail("the text is not valid UTF-8");
  }
  require(node.Scalar().find('\0') == std::string::npos, "the text holds a null character");
  return node.Scalar();
}

/// Returns the text of a declaration. Without quotes, YAML takes `x: float` for a mapping, so that
/// is joined together again.
std::string declaration(const YAML::Node& node) {
  constexpr std::string_view what = "a declaration in double quotes, such as \"x: float\"";
  if (!node.IsMap() || node.size() != 1) return text_of(node, what);
  return text_of(node.begin()->first, what) + ": " + text_of(node.begin()->second, what);
}

Dimension dimension_of(const YAML::Node& node) {
  if (node.IsNull()) return {};
  const std::string text = text_of(node, "a size, a name or null");
  if (text == "None" || text == "-1") return {};
  if (!text.empty() && text.find_first_not_of("0123456789") == std::string::npos) {
    require(text.size() <= 9, "the size ", text, " is too large");
    return {.size = std::stoll(text)};
  }
  detail::within([] { return "a dimension is a size, null or a name"; },
                 [&] { check_identifier(text); });
  return {text};
}

class Reader {
 public:
  Spec read(const YAML::Node& root) && {
    require(root.IsMap(), "line 1: expected keys such as project, library and name");
    for (const auto& entry : root) at_line_of(entry.first, [&] { note_key(entry.first); });
    spec_.project = name_at(root, "project");
    spec_.library = name_at(root, "library");
    spec_.name = name_at(root, "name");
    at_line_of(lines_.at("project"), [&] {
      // The project's namespace shares the global scope with the C library's functions, such as
      // time.
      require(spec_.project != "main" && dlsym(RTLD_DEFAULT, spec_.project.c_str()) == nullptr,
              in_quotes(spec_.project), " cannot be a namespace: a C function has that name");
    });
    if (const YAML::Node doc = root["doc"]; doc && !doc.IsNull()) {
      at_line_of(doc, [&] { spec_.doc = text_of(doc, "text"); });
      spec_.doc.erase(spec_.doc.find_last_not_of(" \n") + 1);
    }
    for (const char* key : {"type_attrs", "other_attrs", "op_other_attrs"}) {
      for_each_item(root, key, [&](const YAML::Node& item) { add_attribute(item); });
    }
    for_each_item(root, "inputs", [&](const YAML::Node& item) { add_port(item, false); });
    for_each_item(root, "outputs", [&](const YAML::Node& item) { add_port(item, true); });
    return std::move(spec_);
  }

 private:
  void note_key(const YAML::Node& node) {
    const std::string key = text_of(node, "a key");
    require(std::ranges::count(keys, key) > 0, "there is no key ", in_quotes(key), "; there are ",
            detail::join(keys, ", "));
    require(lines_.emplace(key, node).second, key, " is given twice");
  }

  std::string name_at(const YAML::Node& root, const std::string& key) const {
    require(lines_.contains(key), "the key ", key, " is missing");
    std::string name;
    at_line_of(lines_.at(key), [&] {
      name = text_of(root[key], "a name");
      check_identifier(name);
      const std::set<std::string_view> used{"std", "tenon",   "math",     "boost",
                                            "xt",  "doctest", "registry", "cuda_launch"};
      require(!used.contains(name) || (name == "math" && key != "name"), in_quotes(name),
              " is a name that the project needs");
    });
    return name;
  }

  template <class Add>
  void for_each_item(const YAML::Node& root, const std::string& key, const Add& add) const {
    const YAML::Node list = root[key];
    if (!list || list.IsNull()) return;
    at_line_of(lines_.at(key), [&] { require(list.IsSequence(), key, " must be a list"); });
    for (const YAML::Node& item : list) at_line_of(item, [&] { add(item); });
  }

  void declare(const std::string& name) {
    require(declared_.insert(name).second, name, " is declared twice");
  }

  void add_attribute(const YAML::Node& item) {
    const auto parsed = parse_attribute(declaration(item));
    if (const auto* type = std::get_if<TypeSpec>(&parsed)) {
      declare(spec_.types.emplace_back(*type).name);
      require(!detail::find_dtype(type->name), type->name, " is the name of one of Tenon's dtypes");
      require(std::ssize(spec_.types) <= Signature::max_types, "an operator has at most ",
              Signature::max_types, " type attributes");
    } else {
      declare(spec_.attributes.emplace_back(std::get<AttributeSpec>(parsed)).name);
      require(spec_.attributes.size() <= detail::max_attributes, "an operator has at most ",
              detail::max_attributes, " attributes");
    }
  }

  void add_port(const YAML::Node& item, bool is_output) {
    require(!item.IsSequence() || item.size() == 1 || item.size() == 2,
            "a port is a declaration and perhaps a shape, as in [\"x: float\", [null, 3]]");
    PortSpec port = parse_port(declaration(item.IsSequence() ? item[0] : item), spec_);
    declare(port.name);
    if (item.IsSequence() && item.size() == 2 && !item[1].IsNull()) {
      require(item[1].IsSequence(), "a shape is a list, as in [null, 3]");
      require(item[1].size() <= max_rank, "a shape has at most ", max_rank, " dimensions");
      port.shape.emplace();
      for (const YAML::Node& each : item[1]) port.shape->push_back(dimension_of(each));
      require(port.count.empty() || std::ranges::none_of(*port.shape, &Dimension::is_null),
              "the tensors of a list share their shape: name its dimensions, or leave it out");
    }
    std::vector<PortSpec>& ports = is_output ? spec_.outputs : spec_.inputs;
    const int most = is_output ? Signature().outputs.capacity() : Signature().inputs.capacity();
    require(std::ssize(ports) < most, "an operator has at most ", most,
            is_output ? " outputs" : " inputs");
    require(ports.empty() || ports.back().count.empty(), "no port can follow a list of tensors");
    require(!is_output || !port.is_mutable, "only an input can be a Ref");
    if (!port.count.empty()) make_a_count(port.count);
    ports.push_back(std::move(port));
  }

  /// Makes an attribute the length of a list, which is at least 1 unless it has its own minimum.
  void make_a_count(const std::string& name) {
    AttributeSpec& count = *std::ranges::find(spec_.attributes, name, &AttributeSpec::name);
    count.min = std::max<std::int64_t>(count.min.value_or(1), 0);
    count.initial = std::max(std::get<std::int64_t>(count.initial), *count.min);
  }

  Spec spec_;
  /// The node of each key, for its line.
  std::map<std::string, YAML::Node> lines_;
  std::set<std::string> declared_;
};

}  // namespace

Spec read_spec(const std::string& yaml) {
  try {
    return Reader().read(YAML::Load(yaml));
  } catch (const YAML::Exception& error) {
    fail(explain(error, yaml));
  }
}

}  // namespace tenon::scaffold
