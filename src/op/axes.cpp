#include "op/axes.hpp"

#include <algorithm>

namespace tenon {

Ints AxisMap::add(AxisRole role, int count) {
  Ints labels;
  for (int i = 0; i < count; ++i) {
    labels.push_back(std::ssize(roles));
    roles.push_back(role);
  }
  return labels;
}

namespace detail {
namespace {

bool all_have_ranks(const Ports& ports) {
  for (int i = 0; i < ports.output_count(); ++i) {
    if (!ports.output(i).has_rank()) return false;
  }
  return ports.inputs_have_ranks();
}

AxisMap elementwise_map(const Ports& ports) {
  AxisMap map;
  const Ints labels = map.add(AxisRole::broadcast, ports.output(0).rank());
  for (int i = 0; i < ports.input_count(); ++i) {
    map.inputs.push_back(labels.slice(labels.size() - ports.input(i).rank(), labels.size()));
  }
  map.outputs = {labels};
  return map;
}

/// Derives the axis map from `axis_roles`. Each axis of input 0 is labelled with its own number.
std::optional<AxisMap> along_map(const Op& op, const Ports& ports) {
  AxisMap map;
  const int rank = ports.input(0).rank();
  const Ints named = named_axes(op, ports);
  const Ints all = map.add(AxisRole::mapped, rank);
  Ints kept;
  for (const std::int64_t axis : all) {
    if (named.contains(axis)) {
      map.roles[axis] = op.record().along.role;
    } else {
      kept.push_back(axis);
    }
  }
  for (int i = 0; i < ports.input_count(); ++i) {
    const int own_rank = ports.has_input(i) ? ports.input(i).rank() : 0;
    map.inputs.push_back(own_rank == rank ? all : map.add(AxisRole::opaque, own_rank));
  }
  for (int i = 0; i < ports.output_count(); ++i) {
    const int own_rank = ports.output(i).rank();
    if (own_rank != rank && own_rank != kept.size()) return std::nullopt;
    map.outputs.push_back(own_rank == rank ? all : kept);
  }
  return map;
}

/// Returns the transpose that puts a port's labels in the order that `order` gives them.
Permutation transpose_to_order(const Ints& labels, const Ints& order) {
  Ints axes;
  for (const std::int64_t label : order) {
    if (labels.contains(label)) axes.push_back(labels.find(label));
  }
  return Permutation(axes);
}

/// True if the signature gives axes fixed places, as `T[n, 3]` does. A transpose would break those.
bool declares_positions(const Signature& sig) {
  const auto is_fixed = [](const Port& port) {
    return !port.dims.empty() && port.dims != "[...]" && port.dims != "[]";
  };
  return is_fixed(sig.input(0)) || std::ranges::any_of(sig.outputs, is_fixed);
}

}  // namespace

Ints named_axes(const Op& op, const Ports& ports) {
  const OpRecord& record = op.record();
  const auto info =
      std::ranges::find(record.attributes, record.along.attribute, &AttributeInfo::name);
  if (info != record.attributes.end() && info->integers != nullptr) {
    return resolve_axes(ports.input(0), *info->integers(const_cast<void*>(op.descriptor())));
  }
  const AttributeValue value = op.attribute(record.along.attribute);
  const auto* one = std::get_if<std::int64_t>(&value);
  return resolve_axes(ports.input(0), one != nullptr
                                          ? Ints{*one}
                                          : Ints::from(std::get<std::vector<std::int64_t>>(value)));
}

std::optional<AxisMap> axis_map(const Op& op, const Ports& ports) {
  const OpRecord& record = op.record();
  if (op.deferred_count() > 0 || !all_have_ranks(ports)) return std::nullopt;
  if (record.axis_map != nullptr) return record.axis_map(op.descriptor(), ports);
  if (!record.along.attribute.empty()) return along_map(op, ports);
  if (record.trace != nullptr) return elementwise_map(ports);
  return std::nullopt;
}

bool is_contraction(const AxisMap& map) {
  return map.inputs.size() > 1 && std::ranges::count(map.roles, AxisRole::reduced) > 0;
}

std::optional<Relayout> relayout(const Op& op, const Ports& ports, const Permutation& offered) {
  const OpRecord& record = op.record();
  if (op.deferred_count() > 0 || !all_have_ranks(ports)) return std::nullopt;
  if (record.relayout != nullptr) return record.relayout(op.descriptor(), ports, offered);
  if (offered.is_identity() || record.axis_map != nullptr || declares_positions(op.sig())) {
    return std::nullopt;
  }
  const std::optional<AxisMap> map = axis_map(op, ports);
  if (!map) return std::nullopt;

  const bool elementwise = record.along.attribute.empty();
  const int rank = (elementwise ? ports.output(0) : ports.input(0)).rank();
  if (offered.rank() != rank) return std::nullopt;
  if (elementwise) {
    const auto is_fixed = [](const Port& port) { return !port.dims.empty(); };
    if (std::ranges::any_of(op.sig().inputs, is_fixed)) return std::nullopt;
    return Relayout{op, std::vector(ports.input_count(), offered), {offered}};
  }

  std::vector<std::int64_t> moved;
  for (const std::int64_t axis : named_axes(op, ports)) moved.push_back(offered.inverse()[axis]);
  Relayout result{op.with(record.along.attribute, moved), {}, {}};
  const Ints order = offered.axes(rank);
  for (const Ints& labels : map->inputs) result.inputs.push_back(transpose_to_order(labels, order));
  for (const Ints& labels : map->outputs)
    result.outputs.push_back(transpose_to_order(labels, order));
  return result;
}

}  // namespace detail
}  // namespace tenon
