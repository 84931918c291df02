#include <tenon/core/xtensor.hpp>

#include "portable/portable.hpp"

namespace tenon::detail::kernels {

float evaluate_exactly(Primitive primitive, float a, float b) { return evaluate(primitive, a, b); }
double evaluate_exactly(Primitive primitive, double a, double b) {
  return evaluate(primitive, a, b);
}

namespace portable {
namespace {

template <class T>
void block_loop(Primitive primitive, void* y, const void* a, const void* b, const void* c,
                std::int64_t count) {
  const Ints shape{count};
  const auto view = [&](const void* data) { return adapt<1>(static_cast<const T*>(data), shape); };
  const auto apply =
      xt::vectorize([primitive](T p, T q, T r) { return evaluate(primitive, p, q, r); });
  auto result = adapt<1>(static_cast<T*>(y), shape);
  xt::noalias(result) = apply(view(a), view(b), view(c));
}

/// The same, but for the `Common` primitives the choice is made once, outside the loop. No
/// instruction set has loops of its own for integers.
template <class T, Primitive... Common>
void loop_for_each(Primitive primitive, void* y, const void* a, const void* b, const void* c,
                   std::int64_t count) {
  const auto run = [&]<Primitive P>(std::integral_constant<Primitive, P>) __attribute__((flatten)) {
    const auto at = [](const void* data, std::int64_t i) { return static_cast<const T*>(data)[i]; };
    for (std::int64_t i = 0; i < count; ++i)
      static_cast<T*>(y)[i] = evaluate(P, at(a, i), at(b, i), at(c, i));
    return true;
  };
  if (!(... || (primitive == Common && run(std::integral_constant<Primitive, Common>{})))) {
    block_loop<T>(primitive, y, a, b, c, count);
  }
}

}  // namespace

BlockLoops block_loops() {
  using enum Primitive;
  return {{block_loop<float>},
          {block_loop<double>},
          {loop_for_each<std::int64_t, add, sub, mul, div, less, less_equal, equal, where>},
          {loop_for_each<std::uint64_t, add, mul, div>}};
}

}  // namespace portable
}  // namespace tenon::detail::kernels
