/// Puts the values that go into variables in buckets. A bucket's sum starts as soon as it is full,
/// and the writes are put off to the end, so a GPU sums while the backward pass goes on:
///
///     %c = gradient of the last layer
///     %b = gradient of the one before
///     %started = StartAllReduce(Concat(%c, %b))
///     %a = gradient of the first layer
///     ...
///     %mean_c, %mean_b = Split(FinishAllReduce(%started))
///     the updates

#include <map>

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/train/mpi.hpp>

#include "ops/elementwise/formula.hpp"
#include "train/reverse_mode.hpp"

namespace tenon {
namespace {

bool writes_variables(const Node& node) {
  return std::ranges::count(node.op.sig().inputs, Port::Access::mutated, &Port::access) > 0;
}

/// By `entry_index`: whether it goes into a variable, and may differ between the processes.
std::vector<bool> needs_mean(const Graph& graph) {
  std::vector<bool> differs(graph.size());
  std::vector<bool> needed(graph.entry_count());
  for (const NodeId id : graph.order()) {
    const Node& node = graph[id];
    differs[id] = node.op.is<Input>();
    if (node.op.is<ops::AllReduce>() || node.op.is<ops::FinishAllReduce>()) continue;
    for (const Entry input : node.inputs) {
      if (!input || !differs[input.node]) continue;
      differs[id] = true;
      if (writes_variables(node) && detail::is_differentiable(graph.type(input)))
        needed[graph.entry_index(input)] = true;
    }
  }
  return needed;
}

/// Whether a write may move to the end of the graph: nothing later depends on it, or changes what
/// it reads.
bool can_be_put_off(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!node.outputs.empty() || !node.after.empty()) return false;
  for (NodeId other = 0; other < graph.size(); ++other) {
    if (std::ranges::count(graph[other].after, id) > 0) return false;
  }
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Entry input = node.inputs[i];
    if (!input || !graph[input.node].op.is<Variable>()) continue;
    // A write has the version that it makes.
    if (input.version != graph.version(input.node)) return false;
    const auto sees_it = [&](Graph::Reader reader) {
      return reader.node != id && graph[reader.node].inputs[reader.input].version == input.version;
    };
    if (node.access(i) == Port::Access::mutated &&
        std::ranges::any_of(graph.readers({input.node}), sees_it)) {
      return false;
    }
  }
  return true;
}

/// The means of values of the new graph, each of which is known by a key.
class Buckets {
 public:
  explicit Buckets(std::int64_t bucket_bytes) : bucket_bytes_(bucket_bytes) {}

  void add(int key, const AnyValue& value) {
    const AnyValue wide = detail::widened(value);
    // Without its size it cannot share a bucket.
    const bool is_alone = !value.type().is_static();
    Bucket alone;
    Bucket& bucket = is_alone ? alone : open_[wide.dtype()];
    bucket.members.push_back({key, value.type(), wide});
    bucket.bytes += is_alone ? 0 : wide.type().byte_size();
    if (is_alone || bucket.bytes >= bucket_bytes_) start(bucket);
  }

  /// Starts the buckets that are not full, and waits for all.
  void finish() {
    for (auto& [dtype, bucket] : open_) start(bucket);
    for (const Bucket& bucket : std::exchange(started_, {})) {
      Graph& graph = bucket.sum.graph();
      std::vector<AnyValue> parts{graph.add(ops::FinishAllReduce{}, bucket.sum)};
      if (bucket.members.size() > 1) {
        ops::Split split;
        for (const Member& each : bucket.members)
          split.sizes.push_back(each.type.shape.element_count());
        parts = graph.values(graph.add_node(split, parts));
      }
      for (std::size_t i = 0; i < parts.size(); ++i) {
        const auto& [key, type, value] = bucket.members[i];
        if (parts.size() > 1) parts[i] = detail::reshape(parts[i], type.shape);
        means_[key] = detail::cast(parts[i], type.element());
      }
    }
  }

  const AnyValue& mean(int key) const { return means_.at(key); }

 private:
  struct Member {
    int key;
    TensorType type;
    AnyValue value;
  };
  struct Bucket {
    std::vector<Member> members;
    std::int64_t bytes = 0;
    AnyValue sum;
  };

  void start(Bucket& bucket) {
    if (bucket.members.empty()) return;
    AnyValue whole = bucket.members[0].value;
    Graph& graph = whole.graph();
    if (bucket.members.size() > 1) {
      std::vector<AnyValue> parts;
      for (const Member& each : bucket.members)
        parts.push_back(detail::reshape(each.value, {each.type.shape.element_count()}));
      whole = graph.value({graph.add_node(ops::Concat{}, parts)});
    }
    bucket.sum = graph.add(ops::StartAllReduce{.mean = true}, whole);
    started_.push_back(std::exchange(bucket, {}));
  }

  std::int64_t bucket_bytes_;
  std::map<DType, Bucket> open_;
  std::vector<Bucket> started_;
  std::map<int, AnyValue> means_;
};

class Averaging {
 public:
  Averaging(const Graph& source, std::int64_t bucket_bytes)
      : source_(source), needs_mean_(needs_mean(source)), buckets_(bucket_bytes) {
    for (const NodeId id : source.order()) {
      if (!source[id].op.is<Input>()) last_ = id;
    }
  }

  std::vector<AnyValue> translate(Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    const Node& node = source_[id];
    bool averages = false;
    for (std::size_t i = 0; writes_variables(node) && i < inputs.size(); ++i) {
      if (!needs_mean_of(node.inputs[i])) continue;
      averages = true;
      // The graph's inputs are not translated.
      if (source_[node.inputs[i].node].op.is<Input>()) offer(node.inputs[i], inputs[i]);
    }
    std::vector<AnyValue> outputs;
    if (!averages) {
      outputs = target.values(target.copy_node(node, inputs));
    } else if (can_be_put_off(source_, id)) {
      put_off_.emplace_back(id, inputs);
    } else {
      outputs = write(target, id, inputs);
    }
    for (int i = 0; i < std::ssize(outputs); ++i) offer({id, i}, outputs[i]);
    if (id == last_) {
      for (const auto& [writer, values] : put_off_) write(target, writer, values);
    }
    return outputs;
  }

 private:
  bool needs_mean_of(Entry entry) const { return entry && needs_mean_[source_.entry_index(entry)]; }

  void offer(Entry entry, const AnyValue& value) {
    if (needs_mean_of(entry)) buckets_.add(source_.entry_index(entry), value);
  }

  std::vector<AnyValue> write(Graph& target, NodeId id, std::vector<AnyValue> inputs) {
    buckets_.finish();
    const Node& node = source_[id];
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (needs_mean_of(node.inputs[i]))
        inputs[i] = buckets_.mean(source_.entry_index(node.inputs[i]));
    }
    return target.values(target.copy_node(node, inputs));
  }

  const Graph& source_;
  std::vector<bool> needs_mean_;
  Buckets buckets_;
  NodeId last_ = -1;
  std::vector<std::pair<NodeId, std::vector<AnyValue>>> put_off_;
};

}  // namespace

Graph passes::DataParallel::operator()(const Graph& graph) const {
  Averaging averaging(graph, bucket_bytes);
  return rebuild(graph, std::bind_front(&Averaging::translate, &averaging));
}

}  // namespace tenon
