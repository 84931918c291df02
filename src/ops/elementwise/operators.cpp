#include <tenon/ops/operators.hpp>

#include "ops/elementwise/formula.hpp"

namespace tenon {

Tensor detail::exact_scalar(DType dtype, long double number) {
  const bool is_held = visit(dtype, [&]<class T>(std::type_identity<T>) {
    return !std::is_integral_v<T> || convert<long double>(convert<T>(number)) == number;
  });
  require(is_held, "a tensor of ", dtype, " cannot hold ", static_cast<double>(number));
  return Tensor::full(dtype, {}, number);
}

AnyValue detail::scalar_like(const AnyValue& peer, long double number, bool rounds) {
  const Tensor scalar = exact_scalar(peer.dtype(), number);
  if (rounds || !is_half(peer.type()) || scalar.to_vector<double>()[0] == number) {
    return peer.graph().constant(scalar);
  }
  return cast(peer.graph().constant(exact_scalar(DType::f32, number)), peer.dtype());
}

}  // namespace tenon
