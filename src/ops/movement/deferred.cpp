/// What is known of a result while an attribute of its node is still deferred.
///
/// The length of a list gives a rank, and its known elements give sizes:
///
///     %y = Reshape(%x, shape=[?, ?, 12, 32]) : f32[?,?,12,32]
///
/// An operator needs no rule here if its signature declares the shapes of its outputs. The table
/// names operators by their tags, which links none of them.

#include "graph/deferred.hpp"

#include <algorithm>

#include <tenon/ops/indexing.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/pooling.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/rearrangement.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/ops/resize.hpp>
#include <tenon/ops/sampling.hpp>
#include <tenon/ops/selection.hpp>
#include <tenon/ops/shaping.hpp>
#include <tenon/ops/signal.hpp>

#include "op/derived_inference.hpp"
#include "ops/movement/shape_arithmetic.hpp"

namespace tenon::detail {
namespace {

/// A node whose attributes are known in part.
struct DeferredNode {
  const Graph& graph;
  const Node& node;
  Inference& types;

  /// What is known of a list attribute. Throws NotKnown if its length is not.
  KnownElements list(std::string_view attribute) const {
    int input = node.port_count();
    for (const std::string_view deferred : node.op.deferred()) {
      const Entry entry = node.inputs[input++];
      if (deferred != attribute) continue;
      const std::int64_t length = graph.type(entry).shape.element_count();
      require(length <= max_rank, attribute, " has ", length, " values, which is too many");
      KnownElements elements = known_elements(graph, entry);
      elements.resize(length);
      return elements;
    }
    return KnownElements(std::get<std::vector<std::int64_t>>(node.op.attribute(attribute)).size());
  }
  int length(std::string_view attribute) const { return static_cast<int>(list(attribute).size()); }
  bool flag(std::string_view attribute) const {
    const std::vector<std::string_view> deferred = node.op.deferred();
    if (std::ranges::count(deferred, attribute) > 0) throw NotKnown("a flag is not known");
    return std::get<bool>(node.op.attribute(attribute));
  }
  /// The attribute `shape`. A value below `least` is a code, and not a size.
  Shape shape(std::int64_t least = 0) const {
    Shape sizes;
    for (const auto& size : list("shape")) sizes.push_back(size && *size >= least ? *size : Dim());
    return sizes;
  }

  int input_rank(int i = 0) const { return types.input(i).rank(); }
  void has_rank(int rank) const {
    require(rank >= 0, "it names more axes than its input has");
    types.refine_output(0, Shape::of_rank(rank));
  }
};

using Deferred = const DeferredNode&;

void keeps_rank(Deferred n) {
  for (int i = 0; i < n.types.output_count(); ++i) n.types.same_rank(0, i);
}

void reduces(Deferred n) {
  if (n.flag("keep_dims")) return keeps_rank(n);
  n.has_rank(n.input_rank() - n.length("axes"));
}

void repeats(Deferred n) {
  keeps_rank(n);
  n.has_rank(n.length("repeats"));
}

struct DeferredRule {
  const void* op;
  void (*infer)(Deferred);
};

// No rule meets an empty list of axes, with its special meaning, since such a list is fully known.
constexpr DeferredRule deferred_rules[] = {
    {&type_tag<ops::Reshape>,
     [](Deferred n) { n.types.refine_output(0, n.shape(n.flag("copy_zeros") ? 1 : 0)); }},
    {&type_tag<ops::Expand>,
     [](Deferred n) { n.types.refine_output(0, broadcast(n.types.input(0), n.shape())); }},
    {&type_tag<ops::RandomUniform>, [](Deferred n) { n.types.refine_output(0, n.shape()); }},
    {&type_tag<ops::Unsqueeze>, [](Deferred n) { n.has_rank(n.input_rank() + n.length("axes")); }},
    {&type_tag<ops::Squeeze>, [](Deferred n) { n.has_rank(n.input_rank() - n.length("axes")); }},
    {&type_tag<ops::Tile>, repeats},
    {&type_tag<ops::OneHot>, [](Deferred n) { n.has_rank(n.input_rank(1) + 1); }},
    {&type_tag<ops::Col2Im>, [](Deferred n) { n.has_rank(2 + n.length("sizes")); }},
    {&type_tag<ops::AffineGrid>, [](Deferred n) { n.has_rank(n.length("shape")); }},
    {&type_tag<ops::ReduceSum>, reduces},
    {&type_tag<ops::ReduceMean>, reduces},
    {&type_tag<ops::ReduceProd>, reduces},
    {&type_tag<ops::ReduceMin>, reduces},
    {&type_tag<ops::ReduceMax>, reduces},
    {&type_tag<ops::Slice>, keeps_rank},
    {&type_tag<ops::Split>, keeps_rank},
    {&type_tag<ops::Pad>, keeps_rank},
    {&type_tag<ops::CenterCropPad>, keeps_rank},
    {&type_tag<ops::Resize>, keeps_rank},
    {&type_tag<ops::MaxUnpool>, keeps_rank},
    {&type_tag<ops::TopK>, keeps_rank},
    {&type_tag<ops::DFT>, keeps_rank}};

}  // namespace

void infer_deferred(const Graph& graph, const Node& node, const Op& op, Inference& types) {
  const OpRecord& record = op.record();
  try {
    for (const DeferredRule& rule : deferred_rules) {
      if (rule.op == record.tag) rule.infer({graph, node, types});
    }
  } catch (const NotKnown&) {  // NOLINT(bugprone-empty-catch): the rule has said all it can yet.
  }
  // If it is known along which axes the operator works, the others keep their sizes.
  const std::string_view axes = record.along.attribute;
  if (!axes.empty() && record.axis_map == nullptr && std::ranges::count(op.deferred(), axes) == 0) {
    infer_mapped_axes(Op(record, op.descriptor()), types);
  }
}

}  // namespace tenon::detail
