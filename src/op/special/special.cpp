#include <tenon/core/error.hpp>
#include <tenon/op/special.hpp>

#include "op/special/bessel.hpp"
#include "op/special/error_function.hpp"
#include "op/special/gamma.hpp"

namespace tenon::detail {
namespace special_functions {
namespace {

template <class T>
T dispatch(SpecialFunction f, const T& x) {
  using Kind = SpecialFunction::Kind;
  switch (f.kind) {
    case Kind::lgamma: return lgamma(x);
    case Kind::polygamma:
      require(f.order >= 0 && f.order <= highest_polygamma, "math::polygamma has orders from 0 to ",
              highest_polygamma, ", not ", f.order);
      return polygamma(f.order, x);
    case Kind::erfc: return erfc(x);
    case Kind::erfinv: return erfinv(x);
    case Kind::j: return bessel_j(f.order, x);
    case Kind::y: return bessel_y(f.order, x);
    case Kind::i:
    case Kind::ie: return bessel_i(f.order, f.kind == Kind::ie, x);
    default: return bessel_k(f.order, f.kind == Kind::ke, x);
  }
}

}  // namespace
}  // namespace special_functions

double evaluate_special(SpecialFunction f, double x) { return special_functions::dispatch(f, x); }

Traced evaluate_special(SpecialFunction f, const Traced& x) {
  require(!x.is_complex(), "the special functions take no complex values");
  const bool is_real = is_float(x.term().dtype.value_or(DType::i64));
  return special_functions::dispatch(f, is_real ? x : x.cast(DType::f64));
}

}  // namespace tenon::detail
