/// Assigns each node to a device, by the group that its annotation names, and copies the values
/// that cross between devices. With group "fast" on device 1:
///
///     %a = Neg(%x) {group="host"}        %a = Neg(%x)
///     %y = Exp(%a) {group="fast"}   =>   %c = Copy(%a, device=1) on 1
///                                        %y = Exp(%c) on 1

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/structural.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/conversions.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace {

constexpr int unplaced = -1;

/// A node without a group follows its first input that has a device, or else one of its readers.
std::vector<int> assign_devices(const Graph& graph, const passes::PlaceDevices& pass) {
  std::vector<int> devices(graph.size(), unplaced);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (const auto tag = node.annotations.find(pass.key); tag != node.annotations.end()) {
      const auto group = pass.groups.find(tag->second);
      require(group != pass.groups.end() && group->second >= 0, node, ": group ",
              detail::in_quotes(tag->second), " has no device");
      devices[id] = group->second;
    }
    for (const Entry input : node.inputs) {
      if (input && devices[id] == unplaced) devices[id] = devices[input.node];
    }
  }
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    for (const Entry input : graph[id].inputs) {
      if (input && devices[input.node] == unplaced) devices[input.node] = devices[id];
    }
  }
  std::replace(devices.begin(), devices.end(), unplaced, 0);
  return devices;
}

}  // namespace

Graph passes::PlaceDevices::operator()(const Graph& graph) const {
  const std::vector<int> devices = assign_devices(graph, *this);
  Graph placed = graph;
  for (NodeId id = 0; id < graph.size(); ++id) placed.place(id, devices[id]);

  detail::Conversions copies;
  return rebuild(placed, [&](Graph& target, NodeId id, std::vector<AnyValue> inputs) {
    const Node& node = placed[id];
    for (int i = 0; i < std::ssize(inputs); ++i) {
      AnyValue& input = inputs[i];
      if (!input || input.node().device == node.device || node.op.is<ops::Copy>()) continue;
      require(node.access(i) != Port::Access::mutated, node, " on device ", node.device,
              " cannot write to ", input.node(), " on device ", input.node().device);
      input = copies.apply(input, ops::Copy{node.device},
                           detail::concat(input.node().name, "_", input.entry().index, "_copy"));
      target.place(input.entry().node, node.device);
    }
    return target.values(target.copy_node(node, inputs));
  });
}

}  // namespace tenon
