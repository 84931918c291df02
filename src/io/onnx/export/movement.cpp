/// Writes the operators that only move elements.

#include "io/onnx/export/counterparts.hpp"
#include "ops/elementwise/formula.hpp"
#include "runtime/stages.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;

/// Most of ONNX's operators take no compact type, and ONNX Runtime moves few of them.
constexpr DTypeSet plain_types{DType::boolean, DType::c128};

constexpr DTypeSet plain_types_but(std::initializer_list<DType> lacking) {
  DTypeSet set;
  for (const DType dtype : plain_types.members()) {
    if (!type_set(lacking).contains(dtype)) set.add({dtype, dtype});
  }
  return set;
}

Names unchanged(const NodeExport& n) { return {n.inputs[0]}; }

Names reshaping(const NodeExport& n) {
  return {n.out.add("Reshape", {n.inputs[0], n.argument("shape", DType::i64, true)},
                    {{"allowzero", flag(!n.op<Reshape>().copy_zeros)}})};
}

/// In ONNX's shape, 0 copies a size of the input and -1 stands for whatever is left.
Names view(const NodeExport& n) {
  const Shape& x = n.ports.input(0);
  const Shape& y = n.ports.output(0);
  Ints sizes;
  for (int axis = 0; axis < y.rank(); ++axis) {
    const bool is_copied = axis < x.rank() && !y[axis].name().empty() && x[axis] == y[axis];
    sizes.push_back(y[axis].known() ? y[axis].size() : is_copied ? 0 : -1);
  }
  const bool is_empty = std::ranges::any_of(y, [](const Dim& dim) { return dim.is(0); });
  if (std::ranges::count(sizes, -1) > 1 || (is_empty && !y.is_static())) {
    throw NotKnown("too little is known of its shape");
  }
  return {
      n.out.add("Reshape", {n.inputs[0], n.out.list(sizes)}, {{"allowzero", flag(y.is_static())}})};
}

Names unsqueeze(const NodeExport& n) {
  const std::string axes = n.argument("axes");
  return axes.empty() ? unchanged(n) : Names{n.out.add("Unsqueeze", {n.inputs[0], axes})};
}

Names squeeze(const NodeExport& n) {
  return {n.out.add("Squeeze", {n.inputs[0], n.argument("axes")})};
}

Names expansion(const NodeExport& n) {
  return {n.out.add("Expand", {n.inputs[0], n.argument("shape", DType::i64, true)})};
}

Names transposition(const NodeExport& n) {
  return {transposed(n.out, n.inputs[0], n.op<Transpose>().perm)};
}

Names shape_of(const NodeExport& n) {
  const auto& op = n.op<ShapeOf>();
  return {n.out.add("Shape", n.inputs, {{"start", op.start}, {"end", op.end}})};
}

Names split(const NodeExport& n) {
  const std::int64_t axis = n.op<Split>().axis;
  const int count = n.ports.output_count();
  // ONNX Runtime refuses a number of parts that leaves one empty, but takes the same as sizes.
  std::vector<std::int64_t> known;
  for (int i = 0; i < count; ++i) {
    const Shape& part = n.ports.output(i);
    if (part.has_rank() && part[axis].known()) known.push_back(part[axis].size());
  }
  const std::string sizes = std::ssize(known) == count ? n.out.list(known) : n.argument("sizes");
  Attributes attributes{{"axis", axis}};
  if (sizes.empty()) attributes["num_outputs"] = std::int64_t{count};
  return n.out.add_several("Split", {n.inputs[0], sizes}, count, attributes);
}

Names slice(const NodeExport& n) {
  if (n.node.op.deferred_count() > 0) {
    return {n.out.add("Slice", {n.inputs[0], n.argument("starts"), n.argument("ends"),
                                n.argument("axes"), n.argument("steps")})};
  }
  Slice op = n.op<Slice>();
  const int count = op.starts.size();
  if (count == 0) return unchanged(n);
  if (op.steps.empty()) op.steps = Ints::filled(count, 1);
  op.axes = op.axes.empty() ? iota(count) : op.axes.slice(0, count);
  for (int i = 0; i < count; ++i) {
    // Going backwards, ONNX Runtime takes these two ends to mean the start of the axis.
    const bool is_special = op.ends[i] == std::numeric_limits<std::int32_t>::max() ||
                            op.ends[i] == std::numeric_limits<std::int64_t>::max();
    if (op.steps[i] < 0 && is_special) --op.ends[i];
  }
  return {n.out.add("Slice", {n.inputs[0], n.out.list(op.starts), n.out.list(op.ends),
                              n.out.list(op.axes), n.out.list(op.steps)})};
}

/// For each position of an axis of `size` after padding, the position that it repeats.
Tensor padding_sources(Pad::Mode mode, std::int64_t size, std::int64_t before, std::int64_t after) {
  Graph graph;
  graph.output("", graph.add(Pad{{before, after}, {}, mode}, counting(graph, {size})));
  return evaluator_on(cpu({.threads = 1}))(std::move(graph))[0];
}

/// ONNX Runtime refuses to reflect by more than an axis holds, so such axes are gathered instead.
/// The same serves a wrap of that length, and an axis that is cropped at its other end.
Names pad_by_repeating(const NodeExport& n) {
  Pad op = n.op<Pad>();
  const Shape& shape = n.ports.input(0);
  const Ints axes = resolve_axes(shape, op.axes);
  std::string x = n.inputs[0];
  for (int i = 0; i < axes.size(); ++i) {
    std::int64_t& before = op.pads[i];
    std::int64_t& after = op.pads[axes.size() + i];
    const Dim& dim = shape[axes[i]];
    if (!dim.known()) continue;
    const bool is_long = op.mode != Pad::Mode::edge && std::max(before, after) >= dim.size();
    if (!is_long && std::min(before, after) >= 0) continue;
    const Tensor sources = padding_sources(op.mode, dim.size(), before, after);
    x = n.out.add("Gather", {x, n.out.model().constant(sources)}, {{"axis", axes[i]}});
    before = after = 0;
  }
  if (std::ranges::count(op.pads, 0) == op.pads.size()) return {x};
  return {n.out.add("Pad", {x, n.out.list(op.pads), "", n.argument("axes")},
                    {{"mode", std::get<std::string>(n.node.op.attribute("mode"))}})};
}

Names pad(const NodeExport& n) {
  const auto& op = n.op<Pad>();
  const bool is_known = n.node.op.deferred_count() == 0;
  if (is_known && op.pads.empty()) return unchanged(n);
  if (is_known && op.mode != Pad::Mode::constant && n.ports.input(0).has_rank()) {
    return pad_by_repeating(n);
  }
  std::string value = n.ports.has_input(1) ? n.inputs[1] : "";
  // This type has no zero, and is padded with its least value.
  if (value.empty() && n.ports.output_type(0).dtype == DType::f8e8m0) {
    value = n.out.model().constant(Tensor(DType::f8e8m0, {}).cast(n.dtype()));
  }
  return {n.out.add("Pad", {n.inputs[0], n.argument("pads"), value, n.argument("axes")},
                    {{"mode", std::get<std::string>(n.node.op.attribute("mode"))}})};
}

/// GatherElements does not broadcast, so x and the indices are expanded to each other first.
Names pick(const NodeExport& n) {
  GraphWriter& out = n.out;
  const std::string first = out.list({0});
  const std::string indices = out.add("Unsqueeze", {n.inputs[1], first});
  const std::string x = out.add("Expand", {n.inputs[0], out.add("Shape", {indices})});
  const std::string others = out.add("Shape", {x}, {{"start", std::int64_t{1}}});
  return {out.add("Squeeze",
                  {out.add("GatherElements", {x, out.add("Expand", {indices, others})}), first})};
}

/// ScatterND would need no expanded indices, but ONNX Runtime shares its rows among threads, so two
/// updates of one row would race.
Names scatter_rows(const NodeExport& n) {
  GraphWriter& out = n.out;
  const std::string column = out.add("Unsqueeze", {n.inputs[2], out.list({1})});
  const std::string rows = out.add("Expand", {column, out.add("Shape", {n.inputs[1]})});
  return {out.add("ScatterElements", {n.inputs[0], rows, n.inputs[1]},
                  {{"reduction", std::get<std::string>(n.node.op.attribute("reduction"))}})};
}

}  // namespace

std::string transposed(GraphWriter& out, const std::string& x, const Ints& order) {
  return out.add("Transpose", {x},
                 order.empty() ? Attributes() : Attributes{{"perm", integer_list(order)}});
}

Names write_view(const NodeExport& node) { return write_as({nullptr, view, plain_types}, node); }

std::span<const Counterpart> movement_counterparts() {
  constexpr DTypeSet expandable = plain_types_but({DType::bf16});
  constexpr DTypeSet paddable = plain_types_but({DType::i16, DType::u16});
  static constexpr Counterpart table[] = {
      {&type_tag<Identity>, unchanged},
      {&type_tag<Barrier>, unchanged},
      {&type_tag<Copy>, unchanged},
      {&type_tag<StopGradient>, unchanged},
      {&type_tag<Concat>, write_directly, plain_types},
      {&type_tag<Gather>, write_directly, plain_types},
      {&type_tag<Flatten>, write_directly, plain_types},
      {&type_tag<Reshape>, reshaping, plain_types, {"shape"}},
      {&type_tag<Unsqueeze>, unsqueeze, plain_types, {"axes"}},
      {&type_tag<Squeeze>, squeeze, plain_types, {"axes"}},
      {&type_tag<Expand>, expansion, expandable, {"shape"}},
      {&type_tag<Transpose>, transposition, plain_types},
      {&type_tag<ShapeOf>, shape_of, plain_types},
      {&type_tag<Split>, split, plain_types, {"sizes"}},
      {&type_tag<Slice>, slice, plain_types, {"starts", "ends", "axes", "steps"}},
      {&type_tag<Pad>, pad, paddable, {"pads", "axes"}},
      {&type_tag<Pick>, pick, expandable},
      {&type_tag<ScatterRows>, scatter_rows}};
  return table;
}

}  // namespace tenon::detail::onnx
