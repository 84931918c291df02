/// A graph as text, and as input for Graphviz.

#include <algorithm>

#include <tenon/graph/graph.hpp>

#include "core/printable.hpp"
#include "graph/subgraphs.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace {

using detail::concat;
using detail::join;
using detail::subgraphs;

/// Quotes a name if it has characters that the printed syntax uses, or that cannot be seen.
std::string name_text(std::string_view name) {
  const auto is_plain = [](char c) {
    return static_cast<unsigned char>(c) > ' ' &&
           std::string_view("\"\\,()%=#").find(c) == std::string_view::npos;
  };
  const bool is_bare =
      !name.empty() && std::ranges::all_of(name, is_plain) && detail::printable(name) == name;
  return is_bare ? std::string(name) : detail::in_quotes(name);
}

std::string entry_text(const Graph& graph, Entry entry) {
  if (!entry) return "none";
  const Node& node = graph[entry.node];
  if (const auto* constant = node.op.as<Constant>()) return to_string(constant->value);
  return concat("%", name_text(node.name), node.outputs.size() > 1 ? concat("#", entry.index) : "");
}

/// The attributes that differ from their defaults. Subgraphs are printed separately.
std::vector<std::string> attribute_texts(const Op& op) {
  const Op defaults(op.record());
  std::vector<std::string> texts;
  for (const detail::AttributeInfo& info : op.record().attributes) {
    const AttributeValue value = info.get(op.descriptor());
    if (info.is_subgraph || detail::identical(value, info.get(defaults.descriptor()))) continue;
    const bool is_choice = !info.options.choices.empty();
    texts.push_back(
        concat(info.name, "=", is_choice ? std::get<std::string>(value) : to_string(value)));
  }
  return texts;
}

std::string node_text(const Graph& graph, NodeId id, const PrintOptions& options) {
  const Node& node = graph[id];
  const std::vector<std::string_view> deferred = node.op.deferred();
  std::vector<std::string> arguments;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const int extra = i - node.port_count();
    arguments.push_back((extra >= 0 ? concat(deferred[extra], "=") : "") +
                        entry_text(graph, node.inputs[i]));
  }
  std::ranges::move(attribute_texts(node.op), std::back_inserter(arguments));
  std::string text =
      concat("%", name_text(node.name), " = ", node.op.name(), "(", join(arguments, ", "), ")");
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    text += concat(i == 0 ? " : " : ", ", node.outputs[i]);
    if (options.entry_note) text += " " + options.entry_note({id, i});
  }
  if (node.device != 0) text += concat(" on ", node.device);
  for (const NodeId earlier : node.after) text += " after %" + name_text(graph[earlier].name);
  const auto note = [](const auto& each) {
    return name_text(each.first) + "=" + detail::in_quotes(each.second);
  };
  if (!node.annotations.empty()) text += " {" + join(node.annotations, ", ", note) + "}";
  if (options.node_note) text += " " + options.node_note(id);
  return text;
}

std::string graph_text(const Graph& graph, std::string_view title, const std::string& indent,
                       const PrintOptions& options = {}) {
  const auto input_text = [&](NodeId id) {
    return concat(entry_text(graph, {id}), ": ", graph.type({id}));
  };
  std::string text = concat(indent, title, "(", join(graph.inputs(), ", ", input_text), ") {\n");
  for (const NodeId id : graph.order()) {
    const Node& node = graph[id];
    if (node.op.is<Input>() || node.op.is<Constant>()) continue;
    text += concat(indent, "  ", node_text(graph, id, options), "\n");
    for (const auto& [name, nested] : subgraphs(node.op)) {
      text += graph_text(*nested, name, indent + "    ");
    }
  }
  const auto output_text = [&](const Graph::Output& out) { return entry_text(graph, out.entry); };
  return concat(text, indent, "  return ", join(graph.outputs(), ", ", output_text), "\n", indent,
                "}\n");
}

/// A label of several lines, escaped so that Graphviz shows each literally.
std::string dot_label(const std::vector<std::string>& lines) {
  const auto escape = [](const std::string& line) {
    std::string text;
    for (const char c : line) {
      if (c == '"' || c == '\\') text += '\\';
      text += c;
      if (c == '&') text += "amp;";
    }
    return text;
  };
  return "\"" + join(lines, "\\n", escape) + "\"";
}

std::string dot_node(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  std::vector<std::string> lines = attribute_texts(node.op);
  lines.insert(lines.begin(), concat(node.op.name(), " ", name_text(node.name)));
  for (const auto& [name, nested] : subgraphs(node.op)) {
    std::string line = concat(name, ":");
    for (const NodeId part : nested->order()) {
      if (!(*nested)[part].is_leaf()) line += concat(" ", (*nested)[part].op.name());
    }
    lines.push_back(line);
  }
  std::string text =
      concat("  n", id, " [label=", dot_label(lines), node.is_leaf() ? "" : ", shape=box", "];\n");
  for (const Entry input : node.inputs) {
    if (!input) continue;
    const std::string label = dot_label({to_string(graph.type(input))});
    text += concat("  n", input.node, " -> n", id, " [label=", label, "];\n");
  }
  for (const NodeId earlier : node.after) {
    text += concat("  n", earlier, " -> n", id, " [style=dashed];\n");
  }
  return text;
}

}  // namespace

std::string to_string(const Graph& graph, const PrintOptions& options) {
  return graph_text(graph, "graph", "", options);
}

std::string to_dot(const Graph& graph) {
  std::string text = "digraph {\n";
  for (NodeId id = 0; id < graph.size(); ++id) text += dot_node(graph, id);
  for (int i = 0; i < std::ssize(graph.outputs()); ++i) {
    const auto& [name, entry] = graph.outputs()[i];
    text +=
        concat("  out", i, " [label=", dot_label({name_text(name), to_string(graph.type(entry))}),
               "];\n  n", entry.node, " -> out", i, ";\n");
  }
  return text + "}\n";
}

}  // namespace tenon
