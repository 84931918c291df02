/// Each built-in formula, called with plain numbers, is the oracle for its traced form.

#include <tenon/op/kernel.hpp>
#include <tenon/ops/builtins.hpp>

#include "support/examples.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

void check_traced(const Op& op, const Tensors& inputs, const Tensor& expected) {
  Graph g;
  std::vector<AnyValue> values;
  for (const Tensor& input : inputs)
    values.push_back(g.input(std::to_string(g.size()), input.type()));
  const bool is_chosen = !op.sig().free_types().empty();
  g.output("y", g.value({g.add_node(is_chosen ? op.with_types({expected.dtype()}) : op, values)}));
  for (const Isa isa : supported_isas()) {
    INFO(to_string(g), to_string(isa));
    check_close(run(g, inputs, {cpu({1, isa})}), {expected}, tolerance_of(expected.dtype()));
  }
}

Tensor converted(const Tensor& tensor, DType dtype) {
  Tensor result(dtype, tensor.shape());
  visit(dtype, [&]<class T>(std::type_identity<T>) {
    std::ranges::copy(tensor.to_vector<T>(), result.values<T>().begin());
  });
  return result;
}

/// Calls the body on each element, in the types `Plain` that the inputs are computed in.
template <class D, class... Plain>
Tensor called_plainly(const Tensors& inputs, DType result_type) {
  const auto columns = [&]<std::size_t... I>(std::index_sequence<I...>) {
    return std::tuple(inputs[I].to_vector<Plain>()...);
  }(std::index_sequence_for<Plain...>{});
  std::vector<decltype(D{}(Plain{}...))> results(inputs[0].size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = std::apply([&](const auto&... column) { return D{}(column[i]...); }, columns);
  }
  return converted(Tensor::of(inputs[0].shape(), results), result_type);
}

struct Combination {
  List<DType, 3> inputs;
  DType output;
  Tensor (*reference)(const Tensors&, DType);
};

template <class D, class Types, std::size_t... I>
constexpr Combination combination(std::index_sequence<I...> /*inputs*/) {
  return {{detail::port_type(D::sig.inputs[I], Types{})...},
          detail::port_type(D::sig.outputs[0], Types{}),
          called_plainly<
              D, element_t<detail::compute_type(detail::port_type(D::sig.inputs[I], Types{}))>...>};
}

void check_combinations(const Op& op, std::span<const Combination> combinations) {
  for (const auto& [types, output, reference] : combinations) {
    Tensors inputs;
    for (const DType dtype : types) inputs.push_back(samples(dtype, inputs.size()));
    check_traced(op, inputs, reference(inputs, output));
  }
}

template <class D>
void check_formula() {}

template <class D>
  requires detail::HasFormula<D>
void check_formula() {
  const D op;
  // As a constant, since Hana's code would take most of this file's time to compile.
  static constexpr auto combinations =
      boost::hana::unpack(detail::type_combinations<D>(), []<class... Types>(const Types&...) {
        return std::array<Combination, sizeof...(Types)>{
            combination<D, Types>(std::make_index_sequence<D::sig.inputs.size()>{})...};
      });
  check_combinations(op, combinations);
}

template <class... Ds>
void check_family(const StaticRegistry<detail::OpSet<Ds...>>& /*family*/) {
  (check_formula<Ds>(), ...);
}

TEST_CASE("a traced formula equals its body on plain numbers, for every type it takes") {
  check_family(ops::arithmetic);
  check_family(ops::logic);
  check_family(ops::activation);
  check_family(ops::loss);
  check_formula<ops::Conj>();
  check_formula<ops::Cast>();
}

TEST_CASE("integer division by zero and overflow do not trap") {
  const auto ints = [](const std::vector<std::int64_t>& values) { return Tensor::of({2}, values); };
  check_traced(ops::Div{}, {ints({7, INT64_MIN}), ints({0, -1})}, ints({0, INT64_MIN}));
}

TEST_CASE("fusion keeps the rounding and wrapping between operators") {
  Graph g;
  const auto x = g.input<float>("x", {2});
  g.output("half", g.add<float>(ops::Cast{}, g.add<f16>(ops::Cast{}, x)) * 2);
  g.output("byte", (g.add<std::uint8_t>(ops::Cast{}, x) + 200) / 2);
  check_close(run(g, {floats({2}, {100.01F, 0.1F})}),
              {floats({2}, {200, 2 * f16(0.1F)}), Tensor::of<std::uint8_t>({2}, {22, 100})}, 0);
}

}  // namespace
}  // namespace tenon::test
