#include "draft.hpp"

namespace tenon::test {
namespace {

constexpr std::int64_t most_elements = 200'000;

}  // namespace

Ints Draft::shape(int rank) {
  Ints sizes;
  while (sizes.size() < rank) sizes.push_back(size());
  while (detail::product(sizes) > 2000) sizes[between(0, rank - 1)] = between(1, 3);
  if (rank > 0 && chance(1)) sizes[between(0, rank - 1)] = 0;
  return sizes;
}

Ints Draft::order(int rank) {
  Ints axes = detail::iota(rank);
  for (int i = 1; i < rank; ++i) std::swap(axes[i], axes[between(0, i)]);
  return axes;
}

Ints Draft::broadcasting(Ints shape) {
  if (chance(30)) return shape;
  const std::int64_t kept = between(0, shape.size());
  for (int i = 0; i < shape.size(); ++i) shape[i] = i == kept || chance(15) ? shape[i] : 1;
  return shape.slice(chance(50) ? 0 : static_cast<int>(kept), shape.size());
}

AnyValue Draft::input(DType dtype, const Ints& shape, std::optional<Distribution> distribution) {
  require(detail::product(shape) <= most_elements, "it is too large");
  const Distribution chosen = distribution.value_or(input_distribution(*this));
  Tensor values = draw(*this, chosen, dtype, shape, 1);
  const bool has_holes = is_float(dtype) && values.size() > 0 && chance(20);
  if (has_holes) values = with_holes(*this, values);
  inputs_.push_back(values);
  const std::string name =
      detail::concat("x", inputs_.size(), ", ", to_string(chosen), has_holes ? " with holes" : "");
  return values_.emplace_back(graph_.input(name, values.type()));
}

AnyValue Draft::constant(DType dtype, const Ints& shape, double deviation) {
  require(detail::product(shape) <= most_elements, "it is too large");
  return graph_.constant(draw(*this, weight_distribution(*this), dtype, shape, deviation));
}

AnyValue Draft::number(DType dtype, double value) {
  return graph_.constant(Tensor::full(dtype, {}, value));
}

AnyValue Draft::operand(DType dtype, const Ints& shape, double deviation) {
  if (chance(65)) return constant(dtype, shape, deviation);
  const AnyValue found =
      earlier([&](const AnyValue& x) { return x.dtype() == dtype && x.shape().sizes() == shape; });
  return found && chance(70) ? found : input(dtype, shape);
}

AnyValue Draft::earlier(const std::function<bool(const AnyValue&)>& test) {
  Values found;
  std::ranges::copy_if(values_, std::back_inserter(found), test);
  if (found.empty()) return {};
  return chance(70) ? found.back() : one_of(found);
}

AnyValue Draft::any() {
  const AnyValue found = earlier([](const AnyValue& /*x*/) { return true; });
  if (found && chance(95)) return found;
  using enum DType;
  const DType dtype = chance(70) ? f32 : one_of<DType>({f64, f16, bf16, c64, i8, u8, i32, i64});
  return input(dtype, shape(static_cast<int>(between(0, 5))));
}

AnyValue Draft::real(int least_rank, int most_rank) {
  const AnyValue found = earlier([&](const AnyValue& x) {
    return is_float(x.dtype()) && x.shape().rank() >= least_rank && x.shape().rank() <= most_rank;
  });
  if (found) return found;
  const DType dtype =
      chance(85) ? DType::f32 : one_of<DType>({DType::f64, DType::f16, DType::bf16});
  return input(dtype, shape(static_cast<int>(between(least_rank, most_rank))));
}

AnyValue Draft::add(const Op& op, const Values& inputs, const std::vector<TensorType>& outputs) {
  const Values results = graph_.values(graph_.add_node(op, inputs, {}, outputs));
  for (const AnyValue& result : results) {
    require(result.type().is_static() && result.shape().element_count() <= most_elements,
            "it is too large");
    values_.push_back(result);
    if (chance(4)) output(result);
  }
  return results.empty() ? AnyValue() : results[0];
}

void Draft::output(const AnyValue& value) {
  graph_.output(detail::concat("y", graph_.outputs().size()), value);
}

Case Draft::finish() && {
  for (const AnyValue& value : values_) {
    if (value.node().is_leaf() || !graph_.readers(value.entry()).empty()) continue;
    output(value);
  }
  return {std::move(graph_), std::move(inputs_)};
}

}  // namespace tenon::test
