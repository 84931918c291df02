#include "ops/movement/open_sizes.hpp"

#include <bit>

#include <tenon/graph/rule.hpp>
#include <tenon/op/running_record.hpp>
#include <tenon/ops/structural.hpp>

#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail {

void View::infer(Inference& types) const {
  types.refine_output(0, shape);
  const Shape& x = types.input(0);
  require(is_equal(x.volume(), shape.volume()).value_or(true), "cannot reshape ", x, " to ", shape);
}

std::vector<Rule> View::rules() {
  const auto reshaped = [](const Match& m) { return reshape(m["x"], m.root().shape()); };
  const auto merging = [&](const Pattern& pattern) {
    return Rule{.name = "merge-views", .pattern = pattern, .replace = reshaped};
  };
  return {{.name = "drop-view-of-same-shape",
           .pattern = Pattern::of<View>("x"),
           .when = [](const Match& m) { return same_sizes(m["x"].shape(), m.root().shape()); },
           .replace = reshaped},
          merging(Pattern::of<View>(Pattern::of<View>("x").shared())),
          merging(Pattern::of<View>(Pattern::of<ops::Reshape>("x").shared())),
          merging(Pattern::of<ops::Reshape>(Pattern::of<View>("x").shared()))};
}

void Broadcast::infer(Inference& types) const {
  types.refine_output(0, broadcast(types.input(0), shape));
}

AxisMap Broadcast::axis_map(const Ports& ports) const { return ops::Expand{}.axis_map(ports); }
void Broadcast::lower(Lowering& node) const { ops::Expand{}.lower(node); }
std::vector<AnyValue> Broadcast::gradient(const Backward& node) const { return {node.gradient()}; }

void Sizes::infer(Inference& types) const { types.refine_output(0, shape); }

Tensor Sizes::tensor(DType dtype, const SizeValues& sizes) const {
  RecycledVector<std::int64_t> numbers;
  for (const Size& size : values) numbers.push_back(evaluate(size, sizes));
  return tensor_of(dtype, shape, numbers);
}

Tensor Sizes::tensor_of(DType dtype, const Ints& shape, std::span<const std::int64_t> values) {
  // `Tensor::cast` would link the conversions between all types into every program.
  Tensor result(dtype, shape);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::int64_t value = values[i];
    const auto real = std::bit_cast<double>(value);
    switch (dtype) {
      case DType::boolean: result.values<bool>()[i] = value != 0; break;
      case DType::i32: result.values<std::int32_t>()[i] = static_cast<std::int32_t>(value); break;
      case DType::f32: result.values<float>()[i] = static_cast<float>(real); break;
      case DType::f64: result.values<double>()[i] = real; break;
      default: result.values<std::int64_t>()[i] = value;
    }
  }
  return result;
}

Op at_sizes(const Op& op, const SizeValues& sizes) {
  if (const auto* view = op.as<View>())
    return running_op(ops::Reshape{evaluate(view->shape, sizes)});
  if (const auto* spread = op.as<Broadcast>())
    return running_op(ops::Expand{evaluate(spread->shape, sizes)});
  if (const auto* list = op.as<Sizes>())
    return running_op(Constant{list->tensor(op.chosen_types()[0], sizes)});
  return op;
}

Op with_constant_sizes(const Op& op) {
  const auto* view = op.as<View>();
  const auto* spread = op.as<Broadcast>();
  if (view == nullptr && spread == nullptr) return op;
  Ints sizes;
  for (const Dim& dim : view != nullptr ? view->shape : spread->shape) {
    if (!dim.extent().is_constant()) return op;
    sizes.push_back(dim.size());
  }
  return view != nullptr ? Op(ops::Reshape{sizes}) : Op(ops::Expand{sizes});
}

AnyValue sizes_value(Graph& graph, std::vector<Size> values, const Ints& shape, DType dtype) {
  const Sizes op{std::move(values), shape};
  if (table_of(op.values) == nullptr) return graph.constant(op.tensor(dtype, {}));
  return graph.value({graph.add_node(Op(op).with_types({dtype}), {})});
}

AnyValue side_by_side(const AnyValue& x, const std::vector<Size>& repeats) {
  Shape once;
  Shape repeated;
  Shape y = x.shape();
  for (int i = 0; i < y.rank(); ++i) {
    if (!same_size(repeats[i], 1)) {
      once.push_back(1);
      repeated.push_back(repeats[i]);
    }
    once.push_back(y[i]);
    repeated.push_back(y[i]);
    y[i] = y[i].extent() * repeats[i];
  }
  return reshape(expand_to(reshape(x, once), repeated), y);
}

AnyValue add_with_sizes(Graph& graph, Op op, std::vector<AnyValue> inputs,
                        const std::vector<SizeAttribute>& attributes) {
  for (const auto& [name, values] : attributes) {
    const Ints shape{std::ssize(values)};
    if (table_of(values) == nullptr) {
      op = op.with(name, Sizes{values, shape}.tensor(DType::i64, {}));
    } else {
      op = op.deferring(name);
      inputs.push_back(sizes_value(graph, values, shape));
    }
  }
  return graph.value({graph.add_node(op, inputs)});
}

}  // namespace tenon::detail
