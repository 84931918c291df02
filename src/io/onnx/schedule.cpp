#include "io/onnx/schedule.hpp"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "io/onnx/tensor.hpp"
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
  const std::vector<NodeProto>& nodes = graph.nodes;
  std::unordered_map<std::string_view, std::size_t> producers;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view output : nodes[i].outputs) {
      if (output.empty() || producers.emplace(output, i).second) continue;
      fail("two nodes produce ", in_quotes(output));
    }
  }

  // Taking the earliest ready node keeps a file's own order where it is valid.
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  std::vector<int> waiting_for(nodes.size());
  std::vector<std::vector<std::size_t>> readers(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : names_read(nodes[i])) {
      if (const auto producer = producers.find(name); producer != producers.end()) {
        readers[producer->second].push_back(i);
        ++waiting_for[i];
      }
    }
    if (waiting_for[i] == 0) ready.push(i);
  }
  std::vector<const NodeProto*> order;
  while (!ready.empty()) {
    const std::size_t next = ready.top();
    ready.pop();
    order.push_back(&nodes[next]);
    for (const std::size_t reader : readers[next]) {
      if (--waiting_for[reader] == 0) ready.push(reader);
    }
  }
  const auto stuck = std::ranges::find_if(waiting_for, [](int count) { return count > 0; });
  if (stuck != waiting_for.end()) {
    const NodeProto& node = nodes[stuck - waiting_for.begin()];
    fail(node.op, " ", in_quotes(node.name), " depends on a cycle of nodes");
  }
  return order;
}

}  // namespace tenon::detail::onnx
