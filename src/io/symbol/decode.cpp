#include <charconv>

#include "core/limits.hpp"
#include "io/json.hpp"
#include "io/symbol/symbol.hpp"
#include "op/attributes.hpp"

namespace tenon::detail {
namespace {

using Json = nlohmann::json;

void expect(bool condition, std::string_view wanted, const Json& json) {
  if (!condition)
    fail("expected ", wanted, ", got ", json.is_structured() ? json.type_name() : json.dump());
}

std::string unescaped(std::string_view text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
      require(end - digits.data() == 2, "% must be followed by two hexadecimal digits");
      i += 2;
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

/// A JSON value of a file. `into` stores it in a variable of any type that the format has.
struct Source {
  const Json& json;
  bool is_tenon;
  const Limits& limits;
  int nesting = 0;

  Source at(const Json& part) const { return {part, is_tenon, limits, nesting}; }
  std::string text(const std::string& raw) const { return is_tenon ? unescaped(raw) : raw; }

  template <class T>
  T as() const {
    T value{};
    into(value);
    return value;
  }

  template <std::integral T>
  void into(T& number) const {
    const bool fits = json.is_number_unsigned()
                          ? std::in_range<T>(json.get<std::uint64_t>())
                          : json.is_number_integer() && std::in_range<T>(json.get<std::int64_t>());
    expect(fits, "an integer in range", json);
    number = json.get<T>();
  }

  template <class T>
  void into(std::vector<T>& list) const {
    expect(json.is_array(), "a list", json);
    for (const Json& item : json) at(item).into(list.emplace_back());
  }

  /// Adds to the table, replacing what it has under the same keys.
  template <class T>
  void into(std::map<std::string, T>& table) const {
    expect(json.is_object(), "an object", json);
    for (auto item = json.begin(); item != json.end(); ++item) {
      within([&] { return in_quotes(item.key()); },
             [&] { at(item.value()).into(table[text(item.key())]); });
    }
  }

  void into(std::string& string) const {
    expect(json.is_string(), "a string", json);
    string = text(json.get_ref<const std::string&>());
  }

  void into(DType& dtype) const {
    const std::optional<DType> found = find_dtype(as<std::string>());
    if (!found) fail("there is no element type ", json.dump());
    dtype = *found;
  }

  void into(Layout& layout) const { layout = Layout(as<std::string>()); }

  void into(Dim& dim) const {
    if (json.is_string()) {
      dim = as<std::string>();
    } else if (json.is_array() && json.size() == 2) {
      dim = Dim(at(json[0]).as<std::string>(), at(json[1]).as<std::int64_t>());
    } else if (!json.is_null()) {
      const auto size = as<std::int64_t>();
      dim = is_tenon || size > 0 ? Dim(size) : Dim();
    }
  }

  void into(Shape& shape) const {
    shape = json.is_null() ? Shape::unknown() : Shape(as<std::vector<Dim>>());
  }

  void into(Entry& entry) const {
    if (is_tenon && json.is_null()) return;
    const auto parts = as<std::vector<int>>();
    require((parts.size() == 2 || parts.size() == 3) && std::ranges::min(parts) >= 0,
            "an entry must be [node, output, version], not [", join(parts, ", "), "]");
    entry = {parts[0], parts[1], parts.size() == 3 ? parts[2] : 0};
  }

  void into(std::any& value) const {
    expect(json.is_array() && json.size() == 2, "a type and a value", json);
    const auto given = at(json[0]).as<std::string>();
    for_each_tag([&]<class T>(std::string_view tag, std::type_identity<T>) {
      if (tag == given) value = at(json[1]).as<T>();
    });
    if (!value.has_value()) throw Unsupported("type " + in_quotes(given) + " is not understood");
  }

  void into(TensorType& type) const;
  void into(SymbolNode& node) const;
  void into(SymbolGraph& graph) const;
};

/// An object, of which no field may go unread.
class Fields {
 public:
  explicit Fields(const Source& source) : source_(source) {
    expect(source.json.is_object(), "an object", source.json);
  }

  template <class T>
  bool optional(const char* key, T& value) {
    const auto found = source_.json.find(key);
    if (found == source_.json.end()) return false;
    ignore(key);
    within([&] { return key; }, [&] { source_.at(*found).into(value); });
    return true;
  }
  template <class T>
  void required(const char* key, T& value) {
    require(optional(key, value), "field ", in_quotes(key), " is missing");
  }
  void ignore(std::string_view key) { read_.push_back(key); }

  void check_all_read() const {
    for (auto item = source_.json.begin(); item != source_.json.end(); ++item) {
      if (std::ranges::count(read_, item.key()) > 0) continue;
      throw Unsupported("field " + in_quotes(item.key()) + " is not understood");
    }
  }

 private:
  Source source_;
  std::vector<std::string_view> read_;
};

void Source::into(TensorType& type) const {
  Fields fields(*this);
  if (DType dtype{}; fields.optional("dtype", dtype)) type.dtype = dtype;
  fields.optional("shape", type.shape);
  fields.optional("layout", type.layout);
  fields.check_all_read();
}

void Source::into(SymbolNode& node) const {
  Fields fields(*this);
  within([&] { return node.op.empty() ? "node " + in_quotes(node.name) : to_string(node); },
         [&] {
           fields.required("name", node.name);
           fields.required("op", node.op);
           fields.required("inputs", node.inputs);
           fields.optional("control_deps", node.control_deps);
           fields.optional("subgraphs", node.subgraphs);
           if (is_tenon) {
             if (node.is_variable()) fields.required("leaf", node.leaf);
             fields.optional("origin", node.origin);
             fields.optional("types", node.types);
             fields.optional("deferred", node.deferred);
             fields.optional("tensors", node.tensors);
             fields.optional("annotations", node.annotations);
             fields.optional("device", node.device);
             fields.required("outputs", node.outputs);
           } else {
             node.has_param = fields.optional("param", node.attrs);
             Dictionary attr;
             fields.optional("attr", attr);
             for (const auto& [key, value] : attr) {
               node.attrs[key] = value;
               if (node.has_param) node.remarks.insert(key);
             }
             fields.ignore("backward_source_id");
           }
           fields.optional("attrs", node.attrs);
           fields.check_all_read();
           require(!node.is_variable() || node.inputs.empty(), "it cannot have inputs");
         });
}

void check_ids(const SymbolGraph& graph, const std::vector<NodeId>& arg_nodes) {
  const auto check = [&](NodeId id, const auto& place) {
    require(id >= 0 && id < std::ssize(graph.nodes), place, ": there is no node ", id, " among ",
            graph.nodes.size());
  };
  for (const SymbolNode& node : graph.nodes) {
    for (const Entry input : node.inputs) {
      if (input) check(input.node, node);
    }
    for (const NodeId earlier : node.control_deps) check(earlier, node);
  }
  for (const Entry head : graph.heads) check(head.node, "heads");
  for (const NodeId id : arg_nodes) {
    check(id, "arg_nodes");
    require(graph.nodes[id].is_variable(), "arg_nodes: ", graph.nodes[id], " is not a variable");
  }
}

void Source::into(SymbolGraph& graph) const {
  check_limit(limits, &Limits::nesting, nesting);
  Fields fields({json, is_tenon, limits, nesting + 1});
  std::vector<NodeId> arg_nodes;
  fields.required("nodes", graph.nodes);
  fields.required("arg_nodes", arg_nodes);
  fields.required("heads", graph.heads);
  std::map<std::string, std::any> attrs;
  fields.optional("attrs", attrs);
  for (const auto& [name, value] : attrs) graph.attrs.set(name, value);
  // It follows from the nodes.
  fields.ignore("node_row_ptr");
  if (is_tenon) {
    fields.required("head_names", graph.head_names);
    require(graph.head_names.size() == graph.heads.size(), "it has ", graph.head_names.size(),
            " head_names for ", graph.heads.size(), " heads");
    if (nesting > 0) fields.required("attribute", graph.attribute);
    if (nesting == 0) {
      fields.ignore("tenon_version");
      fields.ignore("params_crc32");
    }
  }
  fields.check_all_read();
  check_ids(graph, arg_nodes);
}

}  // namespace

SymbolFile decode_symbol(std::string_view text, const Limits& limits) {
  const Json json = parse_json(text);
  SymbolFile file;
  Fields header({json, false, limits});
  const bool is_tenon = header.optional("tenon_version", file.tenon_version);
  if (file.tenon_version > format_version) {
    throw Unsupported(concat("it has version ", file.tenon_version,
                             " of Tenon's format, and this release reads up to ", format_version));
  }
  if (is_tenon) {
    require(file.tenon_version > 0, "tenon_version cannot be ", file.tenon_version);
    header.required("params_crc32", file.params_crc32);
  }
  Source{json, is_tenon, limits}.into(file.graph);
  return file;
}

std::string to_string(const SymbolNode& node) {
  return concat(node.is_variable() ? "variable" : node.op, " ", in_quotes(node.name));
}

}  // namespace tenon::detail
