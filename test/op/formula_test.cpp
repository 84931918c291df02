/// Each built-in formula, called with plain numbers, is the oracle for its traced form.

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

/// Counts the ways to give each type variable one of the dtypes that it allows.
constexpr int count_combinations(const Signature& sig) {
  int count = 1;
  for (const auto& variable : sig.types) count *= variable.allowed.members().size();
  return count;
}

/// The dtype of a port in one of those combinations, whose number has a digit for each variable.
constexpr DType type_in(int combination, const Signature& sig, const Port& port) {
  if (port.variable < 0) return port.allowed.members()[0];
  for (int v = 0; v < port.variable; ++v) combination /= sig.types[v].allowed.members().size();
  const auto allowed = sig.types[port.variable].allowed.members();
  return allowed[combination % allowed.size()];
}

/// Calls a body on each element of some tensors, which hold the types that it computes in.
using PlainCalls = Tensor (*)(const Tensors&);

/// There are hundreds of these, so each uses as few other templates as it can.
template <class D, class... Plain>
struct PlainBody {
  template <std::size_t... I>
  static Tensor call(const Tensors& inputs) {
    using Result = decltype(D{}(Plain{}...));
    Tensor results(dtype_of<Result>, inputs[0].shape());
    for (std::int64_t i = 0; i < results.size(); ++i) {
      results.values<Result>()[i] = D{}(inputs[I].values<Plain>()[i]...);
    }
    return results;
  }
};

template <class D, int Combination, std::size_t... I>
consteval PlainCalls plain_calls(std::index_sequence<I...> /*inputs*/) {
  using detail::compute_type;
  return PlainBody<D, element_t<compute_type(type_in(Combination, D::sig, D::sig.inputs[I]))>...>::
      template call<I...>;
}

void check_combinations(const Op& op, std::span<const PlainCalls> bodies) {
  const Signature& sig = op.sig();
  for (int combination = 0; combination < std::ssize(bodies); ++combination) {
    Tensors inputs;
    Tensors plain;
    for (const Port& port : sig.inputs) {
      const DType dtype = type_in(combination, sig, port);
      inputs.push_back(samples(dtype, inputs.size()));
      plain.push_back(inputs.back().cast(detail::compute_type(dtype)));
    }
    const DType output = type_in(combination, sig, sig.outputs[0]);
    check_traced(op, inputs, bodies[combination](plain).cast(output));
  }
}

template <class D>
void check_formula() {}

template <class D>
  requires detail::HasFormula<D>
void check_formula() {
  static constexpr auto bodies = []<int... K>(std::integer_sequence<int, K...>) {
    return std::array<PlainCalls, sizeof...(K)>{
        plain_calls<D, K>(std::make_index_sequence<D::sig.inputs.size()>{})...};
  }(std::make_integer_sequence<int, count_combinations(D::sig)>{});
  check_combinations(D{}, bodies);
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
