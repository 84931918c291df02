#include "runtime/decoding/split_step.hpp"

#include <map>

#include <tenon/ops/attention.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/structural.hpp>

#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "ops/movement/open_sizes.hpp"
#include "runtime/decoding/cache.hpp"
#include "runtime/decoding/write_step.hpp"

namespace tenon::detail {
namespace {

class StepSplitter {
 public:
  StepSplitter(const Graph& step, std::int64_t capacity)
      : step_(step),
        capacity_(capacity),
        split_{blank_like(step), blank_like(step), {}},
        on_host_(step.entry_count()),
        on_device_(step.entry_count()) {
    split_.device.attributes().take<std::shared_ptr<SizeTable>>(size_table_key);
  }

  std::optional<SplitStep> run() && {
    for (const NodeId id : step_.inputs()) copy(id, split_.host, on_host_, {});
    for (const NodeId id : step_.variables()) copy(id, split_.device, on_device_, {});
    for (const NodeId id : step_.order()) {
      if (!step_[id].op.is<Input>() && !step_[id].op.is<Variable>() && !add(id))
        return std::nullopt;
    }
    for (const auto& [name, entry] : step_.outputs()) {
      if (!step_.type(entry).is_static()) return std::nullopt;
      split_.device.output(name, for_device(entry));
    }
    return std::move(split_);
  }

 private:
  static constexpr int mask_port = 3;
  static constexpr int lengths_port = 6;

  AnyValue host_value(Entry entry) const {
    return entry ? on_host_[step_.entry_index(entry)] : AnyValue();
  }
  bool is_open(Entry entry) const { return entry && !step_.type(entry).is_static(); }

  void copy(NodeId id, Graph& to, std::vector<AnyValue>& values,
            const std::vector<AnyValue>& inputs) const {
    std::ranges::copy(to.values(to.copy_node(step_[id], inputs)),
                      values.begin() + step_.entry_index({id}));
  }

  /// A node goes into each graph that can have it, and pruning drops the copies that nothing reads.
  bool add(NodeId id) {
    const Node& node = step_[id];
    // A branch or a loop may use open sizes that none of its inputs has.
    if (!subgraphs(node.op).empty() && !node.op.is<ops::Fused>()) return false;
    if (const auto axis = appended_axis(node.op)) return add_write(node, *axis);
    if (node.op.is<ops::Attention>() && node.port_count() > lengths_port &&
        is_open(node.inputs[mask_port])) {
      return add_attention(id);
    }
    const bool has_fixed_sizes =
        !has_open_attribute(node.op) && node.op.deferred_count() == 0 &&
        std::ranges::all_of(node.outputs, &TensorType::is_static) &&
        std::ranges::none_of(node.inputs, [&](Entry input) { return is_open(input); });
    const bool suits_host =
        (!has_fixed_sizes || !node.has_effects()) &&
        std::ranges::all_of(node.inputs, [&](Entry input) { return !input || host_value(input); });
    std::vector<AnyValue> inputs(node.inputs.size());
    if (suits_host) {
      std::ranges::transform(node.inputs, inputs.begin(), [&](Entry in) { return host_value(in); });
      copy(id, split_.host, on_host_, inputs);
    }
    if (has_fixed_sizes) {
      std::ranges::transform(node.inputs, inputs.begin(), [&](Entry in) { return for_device(in); });
      copy(id, split_.device, on_device_, inputs);
    }
    return suits_host || has_fixed_sizes;
  }

  bool add_write(const Node& node, std::int64_t axis) {
    const Entry added = node.inputs[1];
    if (is_open(added) || !step_.type(added).shape[axis].is(1)) return false;
    const Size past = step_.type(node.inputs[2]).shape[1].extent();
    if (!position_) position_ = sent(size_value(split_.host, past));
    split_.device.add_node(WriteStepAt{axis},
                           {for_device(node.inputs[0]), for_device(added), position_}, node.name);
    return true;
  }

  /// Its length keeps it from reading the padding of its mask.
  bool add_attention(NodeId id) {
    const Node& node = step_[id];
    const AnyValue mask = host_value(node.inputs[mask_port]);
    const AnyValue lengths = host_value(node.inputs[lengths_port]);
    const Sizes* length = lengths ? lengths.node().op.as<Sizes>() : nullptr;
    if (!mask || length == nullptr || !mask.shape().has_extents() ||
        !same_size(mask.shape()[-1].extent(), length->values.at(0)) ||
        !step_.type(node.inputs[1]).shape[-2].is(capacity_)) {
      return false;
    }
    std::vector<AnyValue> inputs;
    for (const Entry input : node.inputs) {
      const bool is_mask = inputs.size() == mask_port;
      if (!is_mask && is_open(input)) return false;
      inputs.push_back(is_mask ? padded(mask) : for_device(input));
    }
    if (!inputs[mask_port]) return false;
    copy(id, split_.device, on_device_, inputs);
    return true;
  }

  /// Null if another of its axes is open too.
  AnyValue padded(const AnyValue& mask) {
    const Shape shape = mask.shape();
    if (!shape.slice(0, shape.rank() - 1).is_static()) return {};
    AnyValue& known = padded_masks_[mask.entry()];
    if (known) return known;
    const AnyValue whole = add_with_sizes(split_.host, ops::Pad{.axes = {-1}}, {mask, {}},
                                          {{"pads", {0, capacity_ - shape[-1].extent()}}});
    split_.host.refine(whole.entry(), {{}, shape.slice(0, shape.rank() - 1) + Shape{capacity_}});
    return known = sent(whole);
  }

  /// For a tensor of fixed sizes.
  AnyValue for_device(Entry entry) {
    if (!entry) return {};
    AnyValue& value = on_device_[step_.entry_index(entry)];
    if (!value) value = sent(host_value(entry));
    return value;
  }

  /// The input of the device's graph that gets a value of the host's.
  AnyValue sent(const AnyValue& value) {
    const std::vector<NodeId>& inputs = split_.host.inputs();
    std::size_t source = std::ranges::find(inputs, value.entry().node) - inputs.begin();
    if (source == inputs.size()) {
      source += split_.host.outputs().size();
      split_.host.output(concat("for the device ", source), value);
    }
    split_.sources.push_back(source);
    return split_.device.input(concat("from the host ", source), value.type());
  }

  const Graph& step_;
  std::int64_t capacity_;
  SplitStep split_;
  /// By `entry_index`.
  std::vector<AnyValue> on_host_;
  std::vector<AnyValue> on_device_;
  AnyValue position_;
  std::map<Entry, AnyValue> padded_masks_;
};

}  // namespace

std::optional<SplitStep> split_step(const Graph& step, std::int64_t capacity) {
  return StepSplitter(step, capacity).run();
}

}  // namespace tenon::detail
