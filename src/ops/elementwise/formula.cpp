#include "ops/elementwise/formula.hpp"

#include <tenon/ops/arithmetic.hpp>

#include "core/limits.hpp"
#include "op/formula_text.hpp"
#include "ops/elementwise/half_note.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon {

int ops::Formula::input_count() const {
  int count = 0;
  detail::read_formula(code, [&](int input) {
    count = std::max(count, input + 1);
    return detail::Traced::input(input, DType::c128);
  });
  return count;
}

detail::Traced ops::Formula::trace(const detail::Traced* inputs) const {
  return detail::read_formula(code, [&](int input) { return inputs[input]; });
}

namespace detail {

AnyValue add_formula(Graph& graph, DType dtype, const Traced& result,
                     std::span<const AnyValue> values) {
  const auto [code, read] = write_formula(result);
  std::vector<AnyValue> inputs;
  for (const int input : read) inputs.push_back(values[input]);
  if (inputs.size() == 1 && inputs[0].dtype() == dtype &&
      code == write_formula(Traced::input(0, dtype)).code) {
    return inputs[0];
  }
  return graph.value({graph.add_node(Op(ops::Formula{code}).with_types({dtype}), inputs)});
}

namespace {

Shape with_extents(const Shape& shape) {
  if (!shape.has_extents()) throw NotKnown("shape " + to_string(shape) + " is not fully known");
  return shape;
}

bool are_half_and_f32(const TensorType& a, const TensorType& b) {
  return (is_half(a) && b.dtype == DType::f32) || (a.dtype == DType::f32 && is_half(b));
}

}  // namespace

Op implicit_cast(DType to) { return Op(ops::Formula{}).with_types({to}); }

bool is_implicit_cast(const Graph& graph, const Node& node) {
  const auto* formula = node.op.as<ops::Formula>();
  return formula != nullptr && formula->code == ops::Formula{}.code &&
         are_half_and_f32(graph.type(node.inputs[0]), node.outputs[0]);
}

std::string_view half_note_of(const Node& node) {
  const auto note = node.annotations.find(half_note);
  return note != node.annotations.end() ? note->second : std::string_view();
}

AnyValue add_view(const AnyValue& x, const Shape& shape) {
  if (shape.is_static()) return x.graph().add(ops::Reshape{shape.sizes()}, x);
  return x.graph().add(View{with_extents(shape)}, x);
}

AnyValue transpose(const AnyValue& x, const Ints& order) {
  return Permutation(order).is_identity() ? x : x.graph().add(ops::Transpose{order}, x);
}

AnyValue expand_to(const AnyValue& x, const Shape& shape) {
  if (same_sizes(with_extents(x.shape()), shape)) return x;
  if (shape.is_static()) return x.graph().add(ops::Expand{shape.sizes()}, x);
  return x.graph().add(Broadcast{with_extents(shape)}, x);
}

AnyValue full(Graph& graph, const TensorType& type, double value) {
  return expand_to(graph.constant(Tensor::full(type.element(), {}, value)), type.shape);
}

Tensor counting(const Limits& limits, const Ints& shape, std::int64_t step) {
  check_table(limits, DType::i64, shape);
  Tensor numbers(DType::i64, shape);
  for (std::int64_t count = 0; std::int64_t& number : numbers.values<std::int64_t>()) {
    number = step * count++;
  }
  return numbers;
}

AnyValue counting(Graph& graph, const Shape& shape, const Size& step) {
  if (shape.is_static() && step.is_constant()) {
    return graph.constant(counting(graph.registry().limits(), shape.sizes(), step.value()));
  }
  const Op range = Op(ops::Range{}).with_types({DType::i64});
  const AnyValue counts =
      reshape(add_with_sizes(graph, range, {}, {{"limit", {shape.volume()}}}), shape);
  return same_size(step, 1) ? counts : formula(std::multiplies{}, counts, size_value(graph, step));
}

AnyValue move_axis(const AnyValue& x, std::int64_t from, std::int64_t to) {
  const int rank = x.shape().rank();
  const int moved = x.shape().axis(from);
  const Ints others = iota(moved) + iota(rank).slice(moved + 1, rank);
  const int place = x.shape().axis(to);
  return transpose(x, others.slice(0, place) + Ints{moved} + others.slice(place, rank - 1));
}

}  // namespace detail

AnyValue cast(const AnyValue& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const Op op = detail::are_half_and_f32(x.type(), {dtype}) ? detail::implicit_cast(dtype)
                                                            : Op(ops::Cast{}).with_types({dtype});
  return x.graph().value({x.graph().add_node(op, {x})});
}

AnyValue reshape(const AnyValue& x, const Shape& shape) {
  return same_sizes(detail::with_extents(x.shape()), shape) ? x : detail::add_view(x, shape);
}

AnyValue reshape(const AnyValue& x, std::initializer_list<std::int64_t> sizes) {
  const Ints shape = Ints::from(sizes);
  return x.shape().is_static() && x.shape().sizes() == shape
             ? x
             : x.graph().add(ops::Reshape{shape}, x);
}

}  // namespace tenon
