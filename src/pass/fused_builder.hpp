#pragma once

#include <map>

#include <tenon/ops/structural.hpp>

namespace tenon::detail {

/// A Fused node as its members arrive.
class FusedBuilder {
 public:
  explicit FusedBuilder(const Registry& registry) : body_(registry) {}

  /// `inputs` are empty where they come from other members.
  void add(const Graph& source, NodeId id, const std::vector<AnyValue>& inputs) {
    std::vector<AnyValue> arguments;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Entry entry = source[id].inputs[i];
      AnyValue& inside = inside_[entry];
      if (entry && !inside) {
        inside = body_.value(
            {body_.copy_node({Input{}, inputs[i].node().name, {}, {inputs[i].type()}}, {})});
        outside_.push_back(inputs[i]);
      }
      arguments.push_back(inside);
    }
    inside_[{id}] = body_.value({body_.copy_node(source[id], arguments)});
  }

  /// It gives what `root` did, under the name of `namesake`.
  NodeId finish(Graph& target, const Graph& source, NodeId root, NodeId namesake) {
    body_.output("", inside_[{root}]);
    Node fused = source[namesake];
    fused.op = ops::Fused{std::make_shared<const Graph>(std::move(body_))};
    fused.outputs = source[root].outputs;
    return target.copy_node(fused, outside_);
  }

 private:
  Graph body_;
  std::map<Entry, AnyValue> inside_;
  std::vector<AnyValue> outside_;
};

}  // namespace tenon::detail
