#include "pass/tile_region.hpp"

#include <algorithm>
#include <utility>

#include <tenon/ops/structural.hpp>

#include "core/size_table.hpp"
#include "op/axes.hpp"

namespace tenon::detail {
namespace {

using Cut = TileRegion::Cut;

/// Loops that need each other's results compute their common parts again, up to this many times.
constexpr double max_repeats = 3;

/// One axis of an input or output of a node.
struct Site {
  NodeId node;
  bool is_output;
  int port;
  std::int64_t axis;
};

/// A view keeps an axis if it keeps its size, and the number of elements before it.
std::optional<Cut> cut_view(const Ports& ports, const Site& site) {
  const Ints own = (site.is_output ? ports.output(0) : ports.input(0)).sizes();
  const Ints other = (site.is_output ? ports.input(0) : ports.output(0)).sizes();
  const std::int64_t before = product(own.slice(0, static_cast<int>(site.axis)));
  for (int axis = 0; axis < other.size(); ++axis) {
    if (other[axis] != own[site.axis] || product(other.slice(0, axis)) != before) continue;
    return site.is_output ? Cut{{axis}, {site.axis}} : Cut{{site.axis}, {axis}};
  }
  return std::nullopt;
}

/// How the node would be cut along that axis, if its operator's declarations allow it.
std::optional<Cut> cut_at(const Graph& graph, const Site& site) {
  const Node& node = graph[site.node];
  const auto is_static = [&](Entry input) { return !input || graph.type(input).is_static(); };
  if (node.is_leaf() || graph.is_pinned(site.node) || node.op.deferred_count() > 0 ||
      !std::ranges::all_of(node.outputs, &TensorType::is_static) ||
      !std::ranges::all_of(node.inputs, is_static)) {
    return std::nullopt;
  }
  const Ports ports = graph.ports(site.node);
  const Traits& traits = node.op.sig().traits;
  if (traits.view) return node.inputs.size() == 1 ? cut_view(ports, site) : std::nullopt;

  // Windows are too dear to compute twice.
  const std::optional<AxisMap> map = axis_map(node.op, ports);
  if (!map || std::ranges::count(map->roles, AxisRole::windowed) > 0) return std::nullopt;
  const std::int64_t label = (site.is_output ? map->outputs : map->inputs)[site.port][site.axis];
  const AxisRole role = map->roles[label];
  const bool is_summed = role == AxisRole::reduced;
  const bool can_sum =
      traits.additive || (traits.averaging && !is_integer(node.outputs[0].element()));
  if (role == AxisRole::opaque || (is_summed && !can_sum)) return std::nullopt;

  bool is_valid = true;
  const auto position = [&](const Ints& labels, const Shape& shape) -> std::int64_t {
    is_valid = is_valid && std::ranges::count(labels, label) <= 1;
    return labels.contains(label) && !shape[labels.find(label)].is(1) ? labels.find(label) : -1;
  };
  Cut cut;
  for (int i = 0; i < ports.input_count(); ++i) {
    cut.inputs.push_back(ports.has_input(i) ? position(map->inputs[i], ports.input(i)) : -1);
  }
  for (int i = 0; i < ports.output_count(); ++i) {
    cut.outputs.push_back(position(map->outputs[i], ports.output(i)));
    is_valid = is_valid && (cut.outputs.back() < 0) == is_summed;
  }
  // Otherwise the size comes from an attribute.
  const bool has_source = node.op.is<ops::Expand>() ||
                          std::ranges::any_of(cut.inputs, [](auto axis) { return axis >= 0; });
  return is_valid && has_source ? std::optional(std::move(cut)) : std::nullopt;
}

class Search {
 public:
  Search(const Graph& graph, const passes::Tile& limits) : graph_(graph), limits_(limits) {
    for (const Graph::Output& output : graph.outputs()) outputs_.insert(output.entry);
  }

  std::optional<TileRegion> run() const {
    std::vector<Entry> seeds;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      for (int i = 0; i < std::ssize(graph_[id].outputs); ++i) {
        if (is_large({id, i})) seeds.push_back({id, i});
      }
    }
    std::ranges::sort(seeds, {}, [&](Entry seed) { return std::pair(-bytes(seed), seed); });
    for (const Entry seed : seeds) {
      std::optional<TileRegion> best;
      double least = HUGE_VAL;
      for (int axis = 0; axis < graph_.type(seed).shape.rank(); ++axis) {
        TileRegion region = grow(seed, axis);
        const double cost = plan(region);
        if (cost >= least) continue;
        least = cost;
        best = std::move(region);
      }
      if (best) return best;
    }
    return std::nullopt;
  }

 private:
  double bytes(Entry entry) const { return static_cast<double>(graph_.type(entry).byte_size()); }

  bool is_large(Entry entry) const {
    return !graph_[entry.node].is_leaf() && graph_.type(entry).is_static() &&
           graph_.type(entry).byte_size() > limits_.above && !outputs_.contains(entry);
  }

  /// A large value joins the interior if its producer and all its readers can be cut along with it.
  TileRegion grow(Entry seed, std::int64_t seed_axis) const {
    TileRegion region;
    region.size = graph_.type(seed).shape[seed_axis].size();
    std::vector<std::pair<Entry, std::int64_t>> open;
    if (region.size > 1) open.emplace_back(seed, seed_axis);
    while (!open.empty()) {
      const auto [entry, axis] = open.back();
      open.pop_back();
      if (axis < 0 || !is_large(entry) || region.interior.contains(entry)) continue;
      const std::map<NodeId, Cut> cuts = cuts_around(entry, axis, region.members);
      if (!cuts.empty()) region.interior.insert(entry);
      for (const auto& [id, cut] : cuts) {
        if (!region.members.emplace(id, cut).second) continue;
        for (int i = 0; i < std::ssize(cut.inputs); ++i)
          open.emplace_back(graph_[id].inputs[i], cut.inputs[i]);
        for (int i = 0; i < std::ssize(cut.outputs); ++i)
          open.emplace_back(Entry{id, i}, cut.outputs[i]);
      }
    }
    return region;
  }

  /// Empty if one of them cannot be cut so, or is already cut another way.
  std::map<NodeId, Cut> cuts_around(Entry entry, std::int64_t axis,
                                    const std::map<NodeId, Cut>& members) const {
    std::vector<Site> sites{{entry.node, true, entry.index, axis}};
    for (const auto [node, input] : graph_.readers(entry))
      sites.push_back({node, false, input, axis});
    std::map<NodeId, Cut> cuts;
    for (const Site& site : sites) {
      const std::optional<Cut> cut = cut_at(graph_, site);
      const auto known = members.find(site.node);
      if (!cut || (known != members.end() && known->second != *cut)) return {};
      if (cuts.try_emplace(site.node, *cut).first->second != *cut) return {};
    }
    return cuts;
  }

  /// Takes in the nodes on the way from one member to another, such as those between the two halves
  /// of a softmax, so that one loop can serve both.
  void add_bridges(TileRegion& region) const {
    std::vector<NodeId> added;
    const NodeId last = region.members.rbegin()->first;
    for (auto member = region.members.begin(); member != region.members.end(); ++member) {
      const auto& [id, cut] = *member;
      for (int i = 0; i < std::ssize(cut.outputs); ++i) {
        for (const auto [reader, input] : graph_.readers({id, i})) {
          if (cut.outputs[i] < 0 || reader > last || region.members.contains(reader)) continue;
          if (const auto own = cut_at(graph_, {reader, false, input, cut.outputs[i]})) {
            region.members.emplace(reader, *own);
            added.push_back(reader);
          }
        }
      }
    }
    std::ranges::sort(added, std::greater{});
    for (const NodeId id : added) {
      bool leads_back = false;
      for (int i = 0; i < std::ssize(graph_[id].outputs); ++i) {
        for (const auto [reader, input] : graph_.readers({id, i})) {
          leads_back = leads_back || region.passes_parts({id, i}, reader, input);
        }
      }
      if (!leads_back) region.members.erase(id);
    }
  }

  /// Completes the region, and returns the bytes that it would move beyond those that it would
  /// spare. That is infinite if it is not worth tiling.
  double plan(TileRegion& region) const {
    double largest = 0;
    double spared = 0;
    for (const Entry entry : region.interior) {
      largest = std::max(largest, bytes(entry));
      spared += bytes(entry);
    }
    double largest_outside = 0;
    double whole = 0;
    const auto note = [&](Entry entry, std::int64_t axis) {
      if (!entry || region.interior.contains(entry)) return;
      largest_outside = std::max(largest_outside, bytes(entry));
      if (axis < 0) whole += bytes(entry);
    };
    for (const auto& [id, cut] : region.members) {
      for (int i = 0; i < std::ssize(cut.inputs); ++i) note(graph_[id].inputs[i], cut.inputs[i]);
      for (int i = 0; i < std::ssize(cut.outputs); ++i) note({id, i}, cut.outputs[i]);
    }
    // Unless something shrinks it again, the large value costs little more than what is around it.
    if (largest <= 2 * largest_outside) return HUGE_VAL;
    add_bridges(region);

    // Every part goes through what is not cut, so it should be no smaller than that.
    const double part = std::min(std::max(static_cast<double>(limits_.part), whole),
                                 static_cast<double>(limits_.above));
    const auto fitting =
        static_cast<std::int64_t>(part / largest * static_cast<double>(region.size));
    const std::int64_t parts = ceil_div(region.size, std::max<std::int64_t>(fitting, 1));
    region.step = ceil_div(region.size, parts);

    const double computed = schedule(region);
    if (computed > max_repeats * spared) return HUGE_VAL;
    return static_cast<double>(parts) * whole + computed - 2 * spared;
  }

  /// Adds all that leads up to the loop's sinks, and returns the bytes of the interior among that.
  double gather_members(const TileRegion& region, TileRegion::Loop& loop) const {
    double computed = 0;
    for (std::vector<NodeId> open = loop.sinks; !open.empty();) {
      const NodeId id = open.back();
      open.pop_back();
      if (!loop.members.insert(id).second) continue;
      if (region.interior.contains({id})) computed += bytes({id});
      for (const Entry input : graph_[id].inputs) {
        if (region.interior.contains(input)) open.push_back(input.node);
      }
    }
    return computed;
  }

  bool waits_for(const TileRegion& region, NodeId id, const std::set<Entry>& unavailable) const {
    for (std::size_t i = 0; i < graph_[id].inputs.size(); ++i) {
      const Entry input = graph_[id].inputs[i];
      if (unavailable.contains(input) && !region.passes_parts(input, id, i)) return true;
    }
    return false;
  }

  /// Puts off each loop, and all that waits for it, for as long as it can, so that more sinks join
  /// it. Returns the bytes of the interior that the loops compute.
  double schedule(TileRegion& region) const {
    double computed = 0;
    std::vector<NodeId> sinks;
    std::vector<NodeId> waiting;
    std::set<Entry> unavailable;
    const auto flush = [&] {
      if (sinks.empty()) return;
      TileRegion::Loop loop{std::exchange(sinks, {}), {}};
      computed += gather_members(region, loop);
      region.schedule.emplace_back(std::move(loop));
      for (const NodeId id : std::exchange(waiting, {})) region.schedule.emplace_back(id);
      unavailable.clear();
    };

    for (const NodeId id : graph_.order()) {
      const bool is_member = region.members.contains(id);
      const bool waits = waits_for(region, id, unavailable);
      if (graph_.is_pinned(id) || (waits && is_member)) flush();
      const bool is_put_off = waits && !sinks.empty();
      if (is_put_off) {
        waiting.push_back(id);
      } else {
        region.schedule.emplace_back(id);
      }
      for (int i = 0; (is_member || is_put_off) && i < std::ssize(graph_[id].outputs); ++i) {
        if (region.interior.contains({id, i})) continue;
        unavailable.insert({id, i});
        if (is_member && (sinks.empty() || sinks.back() != id)) sinks.push_back(id);
      }
    }
    flush();
    return computed;
  }

  const Graph& graph_;
  const passes::Tile& limits_;
  std::set<Entry> outputs_;
};

}  // namespace

bool needs_fixed_sizes_to_tile(const Graph& graph, const passes::Tile& limits) {
  std::set<NodeId> outputs;
  for (const Graph::Output& output : graph.outputs()) outputs.insert(output.entry.node);
  const auto bytes_of = [](const TensorType& type) -> std::optional<Size> {
    if (!type.dtype || !example_of(type.shape)) return std::nullopt;
    return type.shape.volume() * size_of(type.element());
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.outputs.size() != 1 || node.outputs[0].is_static() || outputs.contains(id)) continue;
    const std::optional<Size> bytes = bytes_of(node.outputs[0]);
    const std::optional<AxisMap> map = bytes ? axis_map(node.op, graph.ports(id)) : std::nullopt;
    if (!bytes || !map || std::ranges::count(map->roles, AxisRole::windowed) > 0 ||
        std::ranges::count(map->roles, AxisRole::opaque) > 0) {
      continue;
    }
    const auto is_as_large = [&](Entry input) {
      const Shape& shape = input ? graph.type(input).shape : Shape();
      return shape.has_extents() && same_size(shape.volume(), node.outputs[0].shape.volume());
    };
    if (std::ranges::any_of(node.inputs, is_as_large)) continue;
    if (*bytes <= limits.above) continue;
    const auto is_small = [&](Entry input) {
      return !input || 2 * bytes_of(graph.type(input)).value_or(0) < *bytes;
    };
    if (std::ranges::all_of(node.inputs, is_small)) return true;
  }
  return false;
}

std::optional<TileRegion> find_tile_region(const Graph& graph, const passes::Tile& limits) {
  return Search(graph, limits).run();
}

}  // namespace tenon::detail
