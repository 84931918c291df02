#include "ops/windows/packed_filters.hpp"

#include "ops/windows/window.hpp"

namespace tenon {
namespace detail {
namespace {

template <class D>
Op with_own_record(const void* descriptor);

/// The rewrites and the gradient that it inherits are for plain weights, and are left out.
/// But it must ask for the layout that it has, or the pass would move transposes as if any would
/// do.
template <class D>
constexpr OpRecord packed_filters_record = [] {
  OpRecord record = running_record<WithPackedFilters<D>>;
  record.relayout = [](const void* op, const Ports& /*ports*/, const Permutation& /*offered*/) {
    return std::optional(Relayout{with_own_record<D>(op), {Permutation()}, {Permutation()}});
  };
  return record;
}();

template <class D>
Op with_own_record(const void* descriptor) {
  return Op(packed_filters_record<D>, descriptor);
}

template <class D>
Op with_packed_filters(const Ints& filters) {
  WithPackedFilters<D> op;
  op.filters = filters;
  return with_own_record<D>(&op);
}

}  // namespace

void infer_with_filters(const void* plain, void (*infer)(const void*, Inference&),
                        const Ints& filters, Inference& types) {
  RecycledVector<std::optional<TensorType>> inputs(types.has_input(2) ? 3 : 2);
  for (int i = 0; i < std::ssize(inputs); ++i)
    inputs[i] = i == 1 ? TensorType{DType::f32, filters} : types.input_type(i);
  Inference with_filters(std::move(inputs), {types.output_type(0)});
  infer(plain, with_filters);
  types.refine_input(0, with_filters.input(0));
  types.refine_output(0, with_filters.output(0));
}

AxisMap axes_with_packed_filters(const Ports& ports) {
  AxisMap map;
  const Ints pixels =
      map.add(AxisRole::mapped) + map.add(AxisRole::windowed, ports.input(0).rank() - 2);
  // No input has the filters as an axis, so only the batch can be cut.
  const Ints filters = map.add(AxisRole::opaque);
  map.inputs = {pixels + map.add(AxisRole::reduced), map.add(AxisRole::reduced), filters};
  map.outputs = {pixels + filters};
  return map;
}

void lower_with_filters(const Op& plain, const Ints& filters, Lowering& node) {
  RecycledVector<std::optional<Operand>> inputs(node.has_input(2) ? 3 : 2);
  for (int i = 0; i < std::ssize(inputs); ++i)
    inputs[i] = i == 1 ? Operand{node.input(i).address, DType::f32, filters} : node.input(i);
  node.lower(plain, std::move(inputs), {node.output(0)});
}

}  // namespace detail

Op ops::Conv::for_packed_weights(const Ints& sides) {
  return detail::with_packed_filters<Conv>(sides);
}
Op ops::ConvTranspose::for_packed_weights(const Ints& sides) {
  return detail::with_packed_filters<ConvTranspose>(sides);
}

}  // namespace tenon
