#include <tenon/ops/structural.hpp>

#include "graph/replay.hpp"
#include "ops/elementwise/formula.hpp"
#include "pass/nested.hpp"
#include "pass/tile_region.hpp"

namespace tenon {
namespace {

using detail::TileRegion;
using Values = std::vector<AnyValue>;

TensorType part_of(TensorType type, std::int64_t axis, std::int64_t length) {
  if (axis >= 0) type.shape[axis] = length;
  return type;
}

/// One part's term of a mean. It is in double precision, so that the terms of a constant row add up
/// to exactly its value in single.
AnyValue weighted(const AnyValue& mean, double share) {
  const AnyValue wide = detail::cast(mean, is_complex(mean.dtype()) ? DType::c128 : DType::f64);
  return detail::formula([&](auto each) { return each * share; }, wide);
}

/// Copies a graph, with a Tiled node for each loop of one region.
class Tiler {
 public:
  Tiler(const Graph& source, const TileRegion& region)
      : source_(source), region_(region), target_(detail::blank_like(source)) {}

  Graph run() && {
    for (const auto& item : region_.schedule) {
      if (const auto* loop = std::get_if<TileRegion::Loop>(&item)) {
        for (const NodeId id : loop->members) ++loops_with_[id];
      }
    }
    detail::ControlCarrier control(source_, target_);
    for (const NodeId id : source_.inputs()) keep(id, target_.copy_node(source_[id], {}));
    for (const auto& item : region_.schedule) {
      const NodeId* id = std::get_if<NodeId>(&item);
      if (id == nullptr) {
        add_loop(std::get<TileRegion::Loop>(item));
      } else if (region_.members.contains(*id)) {
        take_snapshots(*id);
      } else if (!source_[*id].op.is<Input>()) {
        const NodeId copy = target_.copy_node(source_[*id], inputs_of(*id));
        keep(*id, copy);
        control.translated(*id, copy);
      }
    }
    Values outputs;
    for (const Graph::Output& output : source_.outputs()) outputs.push_back(values_[output.entry]);
    detail::finish_like(target_, source_, outputs);
    return std::move(target_);
  }

 private:
  /// What a loop takes from outside, and along which axis.
  using Argument = std::pair<Entry, std::int64_t>;

  void keep(NodeId id, NodeId copy) {
    for (const AnyValue& value : target_.values(copy)) values_[{id, value.entry().index}] = value;
  }

  Values inputs_of(NodeId id) {
    Values inputs;
    for (const Entry input : source_[id].inputs)
      inputs.push_back(values_[{input.node, input.index}]);
    return inputs;
  }

  /// A loop runs later than its members did, perhaps after a write.
  void take_snapshots(NodeId id) {
    for (const Entry input : source_[id].inputs) {
      if (source_.version(input.node) > 0 && !snapshots_.contains(input)) {
        snapshots_[input] = target_.add(ops::Identity{}, values_[{input.node}]);
      }
    }
  }

  /// The entry is one of the target, or none if the loop itself computes that input.
  Argument argument(const TileRegion::Loop& loop, NodeId id, std::size_t port) {
    const Entry input = source_[id].inputs[port];
    if (region_.interior.contains(input) || std::ranges::count(loop.sinks, input.node) > 0)
      return {};
    const AnyValue& value = snapshots_.contains(input) ? snapshots_[input] : values_[input];
    return {value.entry(), region_.members.at(id).inputs[port]};
  }

  bool leaves(const TileRegion::Loop& loop, Entry entry) {
    const auto is_elsewhere = [&](Graph::Reader reader) {
      return !loop.members.contains(reader.node) || loops_with_[reader.node] > 1;
    };
    return !region_.interior.contains(entry) &&
           (std::ranges::any_of(source_.readers(entry), is_elsewhere) ||
            std::ranges::count(source_.outputs(), entry, &Graph::Output::entry) > 0);
  }

  void add_loop(const TileRegion::Loop& loop) {
    std::vector<Argument> arguments;
    for (const NodeId id : loop.members) {
      for (std::size_t i = 0; i < source_[id].inputs.size(); ++i) {
        const Argument next = argument(loop, id, i);
        if (next.first && std::ranges::count(arguments, next) == 0) arguments.push_back(next);
      }
    }
    std::vector<Entry> results;
    for (const NodeId id : loop.sinks) {
      for (int i = 0; i < std::ssize(source_[id].outputs); ++i) {
        if (leaves(loop, {id, i})) results.push_back({id, i});
      }
    }

    ops::Tiled op{body(loop, arguments, results, region_.step), {}, region_.size, region_.step};
    if (const std::int64_t rest = op.size % op.step; rest != 0)
      op.rest = body(loop, arguments, results, rest);
    Values inputs;
    for (const auto& [entry, axis] : arguments) {
      inputs.push_back(target_.value(entry));
      op.input_axes.push_back(axis);
    }
    std::vector<TensorType> types;
    for (const Entry result : results) {
      types.push_back(source_.type(result));
      types.back().dtype = op.body->type(op.body->outputs()[types.size() - 1].entry).dtype;
      op.output_axes.push_back(region_.members.at(result.node).outputs[result.index]);
    }
    const Node& last = source_[loop.sinks.back()];
    const NodeId id = target_.copy_node(
        {.op = op, .name = last.name, .outputs = std::move(types), .device = last.device}, inputs);
    for (int i = 0; i < std::ssize(results); ++i) {
      values_[results[i]] =
          detail::cast(target_.value({id, i}), source_.type(results[i]).element());
    }
  }

  Subgraph body(const TileRegion::Loop& loop, const std::vector<Argument>& arguments,
                const std::vector<Entry>& results, std::int64_t length) {
    Graph graph(source_.registry());
    graph.reorder_automatically(false);
    std::map<Argument, AnyValue> outside;
    for (const auto& [entry, axis] : arguments) {
      outside[{entry, axis}] = graph.input(detail::concat("input_", graph.size()),
                                           part_of(target_.type(entry), axis, length));
    }
    std::map<Entry, AnyValue> inside;
    for (const NodeId id : loop.members) {
      const TileRegion::Cut& cut = region_.members.at(id);
      Node node = source_[id];
      Values inputs;
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        const Argument given = argument(loop, id, i);
        inputs.push_back(given.first ? outside[given] : inside[node.inputs[i]]);
      }
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        node.outputs[i] = part_of(node.outputs[i], cut.outputs[i], length);
      }
      if (node.op.is<ops::Expand>()) node.op = ops::Expand{node.outputs[0].shape.sizes()};
      if (node.op.sig().traits.view) node.op = ops::Reshape{node.outputs[0].shape.sizes()};

      const double share = static_cast<double>(length) / static_cast<double>(region_.size);
      for (const AnyValue& value : graph.values(graph.copy_node(node, inputs))) {
        const int i = value.entry().index;
        const bool is_weighted = node.op.sig().traits.averaging && cut.outputs[i] < 0;
        inside[{id, i}] = is_weighted ? weighted(value, share) : value;
      }
    }
    for (const Entry result : results) graph.output("", inside[result]);
    return std::make_shared<const Graph>(std::move(graph));
  }

  const Graph& source_;
  const TileRegion& region_;
  Graph target_;
  std::map<Entry, AnyValue> values_;
  /// By version of a variable.
  std::map<Entry, AnyValue> snapshots_;
  std::map<NodeId, int> loops_with_;
};

}  // namespace

Graph passes::Tile::operator()(Graph graph) const {
  require(above > 0 && part > 0, "the sizes for tiling must be positive");
  while (const std::optional<TileRegion> region = detail::find_tile_region(graph, *this)) {
    graph = Tiler(graph, *region).run();
  }
  // A part that is still too large is tiled along another axis.
  return detail::transform_subgraphs(std::move(graph), *this);
}

}  // namespace tenon
