#include "io/onnx/schedule.hpp"

#include <algorithm>

#include <boost/unordered/unordered_flat_map.hpp>

#include <tenon/graph/traversal.hpp>

#include "io/onnx/sparse.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

std::set<std::string_view> names_read(const NodeProto& node) {
  std::set<std::string_view> names = captured_names(node);
  names.insert(node.inputs.begin(), node.inputs.end());
  names.erase("");
  return names;
}

std::set<std::string_view> free_names(const GraphProto& graph) {
  std::set<std::string_view> names;
  for (const NodeProto& node : graph.nodes) names.merge(names_read(node));
  for (const ValueInfo& output : graph.outputs) names.insert(output.name);
  for (const ValueInfo& input : graph.inputs) names.erase(input.name);
  for (const std::string_view tensor : graph.initialisers) names.erase(tensor_name(tensor));
  for (const std::string_view tensor : graph.sparse_initialisers) {
    names.erase(sparse_tensor_name(tensor));
  }
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view output : node.outputs) names.erase(output);
  }
  return names;
}

}  // namespace

std::set<std::string_view> captured_names(const NodeProto& node) {
  std::set<std::string_view> names;
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute.graph) names.merge(free_names(*attribute.graph));
  }
  return names;
}

std::vector<const NodeProto*> schedule(const GraphProto& graph) {
  std::vector<const NodeProto*> nodes;
  boost::unordered_flat_map<std::string_view, const NodeProto*> producers;
  for (const NodeProto& node : graph.nodes) {
    nodes.push_back(&node);
    for (const std::string_view output : node.outputs) {
      if (output.empty() || producers.emplace(output, &node).second) continue;
      fail("two nodes produce ", in_quotes(output));
    }
  }
  const auto producers_of = [&](const NodeProto* node) {
    std::vector<const NodeProto*> found;
    for (const std::string_view name : names_read(*node)) {
      if (const auto each = producers.find(name); each != producers.end())
        found.push_back(each->second);
    }
    return found;
  };
  // ONNX asks for sorted nodes, so there is seldom anything to do.
  const auto is_in_place = [&](const NodeProto* node) {
    return std::ranges::all_of(producers_of(node),
                               [&](const NodeProto* other) { return other < node; });
  };
  if (std::ranges::all_of(nodes, is_in_place)) return nodes;
  // With every node as a head, the file's own order is kept where it is valid.
  return post_order(nodes, producers_of, [](const NodeProto* node) {
    return concat(node->op, " ", in_quotes(node->name));
  });
}

}  // namespace tenon::detail::onnx
