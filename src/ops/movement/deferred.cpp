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

#include <tenon/ops/arithmetic.hpp>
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
#include "ops/movement/movement.hpp"
#include "ops/movement/shape_arithmetic.hpp"

namespace tenon::detail {
namespace {

/// A node whose attributes are known in part.
struct DeferredNode {
  const Graph& graph;
  const Node& node;
  /// The node's operator, with the attributes that are constants.
  const Op& op;
  Inference& types;

  bool defers(std::string_view attribute) const {
    return std::ranges::count(op.deferred(), attribute) > 0;
  }
  /// What is known of an attribute of integers. Throws NotKnown if their number is not.
  KnownElements list(std::string_view attribute) const {
    if (!defers(attribute)) return integers(op.attribute(attribute));
    const std::vector<std::string_view> deferred = node.op.deferred();
    const Entry entry =
        node.inputs[node.port_count() + std::ranges::find(deferred, attribute) - deferred.begin()];
    const TensorType& type = graph.type(entry);
    const std::int64_t length = type.shape.element_count();
    require(length <= std::int64_t{2} * max_rank, attribute, " has ", length,
            " values, which is too many");
    KnownElements elements =
        is_integer(type.element()) ? known_elements(graph, entry) : KnownElements();
    elements.resize(length);
    return elements;
  }
  static KnownElements integers(const AttributeValue& value) {
    if (const auto* all = std::get_if<std::vector<std::int64_t>>(&value)) {
      return {all->begin(), all->end()};
    }
    const double real = std::get<double>(value);
    const bool is_whole = real == std::floor(real) && std::abs(real) < 0x1p53;
    return {is_whole ? KnownElement(static_cast<std::int64_t>(real)) : std::nullopt};
  }
  /// Throws NotKnown unless the attribute has such an element, and that is known.
  Size element(std::string_view attribute, std::size_t i = 0) const {
    const KnownElements all = list(attribute);
    const std::optional<Size> element = i < all.size() ? all[i] : std::nullopt;
    if (!element) throw NotKnown("an element of an attribute is not known");
    return *element;
  }
  int length(std::string_view attribute) const { return static_cast<int>(list(attribute).size()); }
  bool flag(std::string_view attribute) const {
    if (defers(attribute)) throw NotKnown("a flag is not known");
    return std::get<bool>(op.attribute(attribute));
  }
  /// The attribute `shape`. A value below `least` is a code, and not a size.
  Shape shape(std::int64_t least = 0) const {
    Shape sizes;
    for (const KnownElement& size : list("shape")) {
      sizes.push_back(size && is_at_least(*size, least).value_or(false) ? Dim(*size) : Dim());
    }
    return sizes;
  }
  /// The axes of input 0 that the attribute `axes` names.
  Ints axes() const {
    Ints named;
    for (int i = 0; i < length("axes"); ++i) named.push_back(element("axes", i).value());
    return resolve_axes(types.input(0), named);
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
  Shape y = n.types.input(0);
  for (int i = 0; i < y.rank(); ++i) y[i] = y[i].extent() * n.element("repeats", i);
  n.types.refine_output(0, y);
}

void reshapes(Deferred n) {
  const bool copies = n.flag("copy_zeros");
  const KnownElements codes = n.list("shape");
  Shape y = n.shape(copies ? 1 : 0);
  n.types.refine_output(0, y);
  const Shape& x = n.types.input(0);
  std::optional<int> rest;
  Ints copied;
  for (int i = 0; const KnownElement& code : codes) {
    // A size that depends on data may be 0, which is harmless if it then copies itself.
    const bool is_copy =
        code && copies && i < x.rank() && !y[i].has_extent() &&
        (is_equal(*code, 0).value_or(false) || (!code->is_constant() && x[i] == *code));
    if (is_copy) {
      y[i] = x[i];
      copied.push_back(i);
    }
    if (code && !rest && same_size(*code, -1)) rest = i;
    ++i;
  }
  if (rest) y[*rest] = remaining_size(x, y, *rest, copied);
  n.types.refine_output(0, y);
}

void slices(Deferred n) {
  keeps_rank(n);
  Shape y = n.types.input(0);
  const Ints named = n.axes();
  if (n.length("starts") > named.size()) return;
  for (int i = 0; i < n.length("starts"); ++i) {
    const std::int64_t step = n.length("steps") > 0 ? n.element("steps", i).value() : 1;
    Dim& dim = y[named[i]];
    dim = sliced_range(n.element("starts", i), n.element("ends", i), step, dim.extent()).count;
  }
  n.types.refine_output(0, y);
}

void pads(Deferred n) {
  keeps_rank(n);
  Shape y = n.types.input(0);
  const Ints named = n.axes();
  for (int i = 0; i < named.size(); ++i) {
    Dim& dim = y[named[i]];
    dim = dim.extent() + n.element("pads", i) + n.element("pads", named.size() + i);
  }
  n.types.refine_output(0, y);
}

void counts(Deferred n) {
  const std::int64_t step = n.element("step").value();
  if (step <= 0) return;
  const Size distance = max(n.element("limit") - n.element("start"), 0);
  n.types.refine_output(0, {(distance + step - 1) / step});
}

struct DeferredRule {
  const void* op;
  void (*infer)(Deferred);
};

// No rule meets an empty list of axes, with its special meaning, since such a list is fully known.
constexpr DeferredRule deferred_rules[] = {
    {&type_tag<ops::Reshape>, reshapes},
    {&type_tag<ops::Range>, counts},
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
    {&type_tag<ops::Slice>, slices},
    {&type_tag<ops::Split>, keeps_rank},
    {&type_tag<ops::Pad>, pads},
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
      if (rule.op == record.tag) rule.infer({graph, node, op, types});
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
