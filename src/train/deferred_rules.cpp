/// With open sizes, the attributes of a slice or a border are tensors. So are their adjoints',
/// which are computed from those, whether they follow from sizes or from data.

#include "train/deferred_rules.hpp"

#include <tenon/ops/movement.hpp>
#include <tenon/ops/pooling.hpp>
#include <tenon/ops/structural.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/movement/shape_arithmetic.hpp"

namespace tenon::detail {
namespace {

/// The attributes of a node that are lists of integers, deferred or not.
struct Lists {
  const Op& op;
  const Backward& node;

  AnyValue value(std::string_view name) const {
    const std::vector<std::string_view> deferred = op.deferred();
    if (const auto found = std::ranges::find(deferred, name); found != deferred.end()) {
      const AnyValue list =
          node.input(node.input_count() - static_cast<int>(deferred.end() - found));
      return reshape(cast(list, DType::i64), {list.shape().element_count()});
    }
    const auto list = std::get<std::vector<std::int64_t>>(op.attribute(name));
    return node.graph().constant(Tensor::of({std::ssize(list)}, list));
  }

  Ints constants(std::string_view name) const {
    const AnyValue list = value(name);
    Ints numbers;
    if (list.shape()[0].is(0)) return numbers;
    const std::optional<std::vector<Size>> elements = all_elements(node.graph(), list.entry());
    if (!elements) throw NotKnown(concat("its ", name, " depend on data"));
    for (const Size& element : *elements) numbers.push_back(element.value());
    return numbers;
  }

  /// The sizes of these axes of input 0.
  AnyValue sizes(const Ints& axes) const {
    std::vector<Size> extents;
    for (const std::int64_t axis : axes) extents.push_back(node.input().shape()[axis].extent());
    return sizes_value(node.graph(), extents, {axes.size()});
  }

  /// Applies the adjoint, whose result has the shape of input 0.
  AnyValue apply(const Op& adjoint, const std::vector<AnyValue>& inputs) const {
    Graph& g = node.graph();
    const Shape& shape = node.input().shape();
    const AnyValue result = g.value({g.add_node(adjoint, inputs)});
    g.refine(result.entry(), {{}, shape});
    return reshape(result, shape);
  }
};

AnyValue slice_gradient(const Lists& lists) {
  const AnyValue starts = lists.value("starts");
  const auto count = static_cast<int>(starts.shape()[0].size());
  const Ints axes =
      resolve_axes(lists.node.input().shape(), lists.constants("axes")).slice(0, count);
  AnyValue steps = lists.value("steps");
  if (steps.shape()[0].is(0)) steps = starts.graph().constant(Tensor::full(DType::i64, {count}, 1));
  const auto first = [](Traced start, Traced size) {
    // A start at the end takes nothing going forwards, and the last position going backwards.
    return math::max(math::min(math::where(start < 0, start + size, start), size - 1), 0);
  };
  const AnyValue sizes = lists.sizes(axes);
  const Op adjoint = Op(ops::Unslice{.axes = axes}).deferring("sizes").deferring("starts");
  return lists.apply(adjoint.deferring("steps"),
                     {lists.node.gradient(), sizes, formula(first, starts, sizes), steps});
}

AnyValue unslice_gradient(const Lists& lists) {
  const Ints axes = resolve_axes(lists.node.input().shape(), lists.constants("axes"));
  const AnyValue starts = lists.value("starts");
  const AnyValue steps = lists.value("steps");
  const auto end = [](Traced start, Traced step, Traced count, Traced size) {
    // A negative position would count from the end.
    const Traced beyond = start + step * count;
    return math::where(beyond < 0, beyond - size, beyond);
  };
  const AnyValue ends = formula(end, starts, steps, lists.sizes(axes), lists.value("sizes"));
  const Op adjoint = Op(ops::Slice{.axes = axes}).deferring("starts").deferring("ends");
  return lists.apply(adjoint.deferring("steps"), {lists.node.gradient(), starts, ends, steps});
}

AnyValue pad_gradient(const Lists& lists) {
  const auto& pad = *static_cast<const ops::Pad*>(lists.op.descriptor());
  if (pad.mode != ops::Pad::Mode::constant || lists.node.wants(1)) {
    throw NotKnown("its pads are not known");
  }
  const Op adjoint = Op(ops::Pad{.axes = lists.constants("axes")}).deferring("pads");
  const AnyValue opposite = formula([](Traced each) { return -each; }, lists.value("pads"));
  return lists.apply(adjoint, {lists.node.gradient(), {}, opposite});
}

}  // namespace

std::vector<AnyValue> deferred_gradients(const Op& op, const Backward& node) {
  const void* tag = op.record().tag;
  const std::vector<std::string_view> deferred = op.deferred();
  // The hooks of these take from the shapes all that the attribute would tell them.
  const std::pair<const void*, std::string_view> unread[] = {
      {&type_tag<ops::Expand>, "shape"},
      {&type_tag<ops::LoopProgram>, "sizes"},
      {&type_tag<ops::Split>, "sizes"},
      {&type_tag<ops::Unpick>, "size"},
      {&type_tag<ops::AveragePoolGradient>, "sizes"}};
  std::vector<AnyValue> gradients;
  if (deferred.size() == 1 && std::ranges::count(unread, std::pair(tag, deferred[0])) > 0) {
    gradients = op.record().gradient(op.descriptor(), node);
  } else if (tag == &type_tag<ops::Slice>) {
    gradients = {slice_gradient({op, node})};
  } else if (tag == &type_tag<ops::Unslice>) {
    gradients = {unslice_gradient({op, node})};
  } else if (tag == &type_tag<ops::Pad>) {
    gradients = {pad_gradient({op, node})};
  } else if (op.sig().traits.view) {
    gradients = {reshape(node.gradient(), node.input().shape())};
  } else {
    throw NotKnown(concat("its ", join(deferred, " and "), " is not known"));
  }
  gradients.resize(node.input_count());
  return gradients;
}

}  // namespace tenon::detail
