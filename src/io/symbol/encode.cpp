#include <boost/locale/utf.hpp>
#include <nlohmann/json.hpp>

#include "io/symbol/symbol.hpp"

namespace tenon::detail {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// JSON holds only UTF-8, so any other byte is written as in a URL, and so is `%`.
std::string escaped(std::string_view bytes) {
  namespace utf = boost::locale::utf;
  std::string text;
  for (auto next = bytes.begin(); next != bytes.end();) {
    const auto start = next;
    const utf::code_point point = utf::utf_traits<char>::decode(next, bytes.end());
    if (point != '%' && point != utf::illegal && point != utf::incomplete) {
      text.append(start, next);
      continue;
    }
    constexpr std::string_view digits = "0123456789ABCDEF";
    const auto byte = static_cast<unsigned char>(*start);
    text += {'%', digits[byte / 16], digits[byte % 16]};
    next = start + 1;
  }
  return text;
}

/// A class, so that the overloads see each other.
struct Encoder {
  static OrderedJson of(std::integral auto number) { return number; }
  static OrderedJson of(const std::string& text) { return escaped(text); }
  static OrderedJson of(DType dtype) { return to_string(dtype); }
  static OrderedJson of(const Layout& layout) { return to_string(layout); }
  static OrderedJson of(Entry entry) {
    return entry ? OrderedJson::array({entry.node, entry.index, entry.version}) : OrderedJson();
  }

  template <class T>
  static OrderedJson of(const std::vector<T>& list) {
    OrderedJson json = OrderedJson::array();
    for (const T& item : list) json.push_back(of(item));
    return json;
  }

  template <class T>
  static OrderedJson of(const std::map<std::string, T>& table) {
    OrderedJson json = OrderedJson::object();
    for (const auto& [key, value] : table) json[escaped(key)] = of(value);
    return json;
  }

  static OrderedJson of(const Dim& dim) {
    if (dim.name().empty()) return dim.known() ? OrderedJson(dim.size()) : OrderedJson();
    const OrderedJson name = escaped(dim.name());
    return dim.known() ? OrderedJson::array({name, dim.size()}) : name;
  }

  static OrderedJson of(const Shape& shape) {
    return shape.has_rank() ? of(std::vector(shape.begin(), shape.end())) : OrderedJson();
  }

  static OrderedJson of(const TensorType& type) {
    OrderedJson json = OrderedJson::object();
    if (type.dtype) json["dtype"] = of(*type.dtype);
    if (type.shape.has_rank()) json["shape"] = of(type.shape);
    if (type.layout != Layout()) json["layout"] = of(type.layout);
    return json;
  }

  static OrderedJson of(const SymbolNode& node) {
    OrderedJson json = OrderedJson::object();
    const auto unless_empty = [&](const char* key, const auto& value) {
      if (!value.empty()) json[key] = of(value);
    };
    json["op"] = of(node.op);
    unless_empty("leaf", node.leaf);
    unless_empty("origin", node.origin);
    json["name"] = of(node.name);
    unless_empty("attrs", node.attrs);
    unless_empty("tensors", node.tensors);
    unless_empty("subgraphs", node.subgraphs);
    unless_empty("deferred", node.deferred);
    unless_empty("types", node.types);
    json["inputs"] = of(node.inputs);
    unless_empty("control_deps", node.control_deps);
    json["outputs"] = of(node.outputs);
    if (node.device != 0) json["device"] = node.device;
    unless_empty("annotations", node.annotations);
    return json;
  }

  static OrderedJson of(const SymbolGraph& graph) {
    std::vector<NodeId> arg_nodes;
    std::vector<std::size_t> row_starts{0};
    for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
      if (graph.nodes[id].is_variable()) arg_nodes.push_back(id);
      row_starts.push_back(row_starts.back() + graph.nodes[id].outputs.size());
    }
    OrderedJson json = OrderedJson::object();
    if (!graph.attribute.empty()) json["attribute"] = of(graph.attribute);
    json["nodes"] = of(graph.nodes);
    json["arg_nodes"] = of(arg_nodes);
    json["node_row_ptr"] = of(row_starts);
    json["heads"] = of(graph.heads);
    json["head_names"] = of(graph.head_names);
    for (const auto& attribute : graph.attrs.all()) {
      for_each_tag([&]<class T>(const char* tag, std::type_identity<T>) {
        const T* value = std::any_cast<T>(&attribute.second);
        if (value != nullptr)
          json["attrs"][escaped(attribute.first)] = OrderedJson::array({tag, of(*value)});
      });
    }
    return json;
  }
};

}  // namespace

std::string encode_symbol(const SymbolFile& file) {
  const OrderedJson graph = Encoder::of(file.graph);
  std::string text = concat("{\n  \"tenon_version\": ", file.tenon_version,
                            ",\n  \"params_crc32\": ", file.params_crc32);
  // A line for each field and each node, so that files can be searched and compared.
  const auto line = [](const OrderedJson& node) { return "\n    " + node.dump(); };
  for (const auto& [key, value] : graph.items()) {
    text += concat(",\n  \"", key, "\": ",
                   key == "nodes" ? concat("[", join(value, ",", line), "\n  ]") : value.dump());
  }
  return text + "\n}\n";
}

}  // namespace tenon::detail
