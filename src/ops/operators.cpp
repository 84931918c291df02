#include <tenon/ops/operators.hpp>

namespace tenon {

Tensor detail::exact_scalar(DType dtype, long double number) {
  return visit(dtype, [&]<class T>(std::type_identity<T>) {
    const T held = convert<T>(number);
    require(!std::is_integral_v<T> || convert<long double>(held) == number, "a tensor of ", dtype,
            " cannot hold ", static_cast<double>(number));
    return Tensor::scalar(held);
  });
}

}  // namespace tenon
