#pragma once

/// The functions of `op/special.hpp` as operators: `g.add(ops::BesselJ{.order = 1}, x)`. On a value
/// of a graph, `math::j1(x)` adds the same node.

#include <tenon/graph/graph.hpp>
#include <tenon/op/special.hpp>

namespace tenon {
namespace ops {

struct LogGamma {
  static constexpr auto sig =
      signature({.name = "LogGamma",
                 .types = {"T: floats"},
                 .inputs = {"x: T"},
                 .outputs = {"y: T"},
                 .doc = "The logarithm of the gamma function's magnitude."});

  template <class T>
  T operator()(T x) const {
    return math::lgamma(x);
  }
};

struct Polygamma {
  static constexpr auto sig = signature(
      {.name = "Polygamma",
       .types = {"T: floats"},
       .inputs = {"x: T"},
       .outputs = {"y: T"},
       .doc = "The derivative of LogGamma, which is the digamma function, or a higher one."});
  int order = 0;
  static constexpr auto attrs = fields(
      field("order", &Polygamma::order,
            {.min = 0, .max = detail::highest_polygamma, .doc = "0 is the digamma function."}));

  template <class T>
  T operator()(T x) const {
    return math::polygamma(order, x);
  }
};

struct Erfc {
  static constexpr auto sig = signature({.name = "Erfc",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "1 - erf(x), without the cancellation."});

  template <class T>
  T operator()(T x) const {
    return math::erfc(x);
  }
};

struct ErfInv {
  static constexpr auto sig = signature({.name = "ErfInv",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The inverse of the error function."});

  template <class T>
  T operator()(T x) const {
    return math::erfinv(x);
  }
};

struct BesselJ {
  static constexpr auto sig = signature({.name = "BesselJ",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The Bessel function of the first kind."});
  int order = 0;
  static constexpr auto attrs = fields(field("order", &BesselJ::order, {.min = 0, .max = 1}));

  template <class T>
  T operator()(T x) const {
    return order == 0 ? math::j0(x) : math::j1(x);
  }
};

struct BesselY {
  static constexpr auto sig = signature({.name = "BesselY",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The Bessel function of the second kind."});
  int order = 0;
  static constexpr auto attrs = fields(field("order", &BesselY::order, {.min = 0, .max = 1}));

  template <class T>
  T operator()(T x) const {
    return order == 0 ? math::y0(x) : math::y1(x);
  }
};

struct BesselI {
  static constexpr auto sig = signature({.name = "BesselI",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The modified Bessel function of the first kind."});
  int order = 0;
  bool scaled = false;
  static constexpr auto attrs =
      fields(field("order", &BesselI::order, {.min = 0, .max = 1}),
             field("scaled", &BesselI::scaled, {.doc = "It is multiplied by exp(-|x|)."}));

  template <class T>
  T operator()(T x) const {
    if (scaled) return order == 0 ? math::i0e(x) : math::i1e(x);
    return order == 0 ? math::i0(x) : math::i1(x);
  }
};

struct BesselK {
  static constexpr auto sig =
      signature({.name = "BesselK",
                 .types = {"T: floats"},
                 .inputs = {"x: T"},
                 .outputs = {"y: T"},
                 .doc = "The modified Bessel function of the second kind."});
  int order = 0;
  bool scaled = false;
  static constexpr auto attrs =
      fields(field("order", &BesselK::order, {.min = 0, .max = 1}),
             field("scaled", &BesselK::scaled, {.doc = "It is multiplied by exp(x)."}));

  template <class T>
  T operator()(T x) const {
    if (scaled) return order == 0 ? math::k0e(x) : math::k1e(x);
    return order == 0 ? math::k0(x) : math::k1(x);
  }
};

inline constexpr auto special =
    operators<LogGamma, Polygamma, Erfc, ErfInv, BesselJ, BesselY, BesselI, BesselK>;

}  // namespace ops

namespace detail {

AnyValue evaluate_special(SpecialFunction f, const AnyValue& x);

template <Element T>
Value<T> evaluate_special(SpecialFunction f, const Value<T>& x) {
  static_assert(is_float(dtype_of<T>), "a special function takes a value of a floating-point type");
  return evaluate_special(f, AnyValue(x)).template as<T>();
}

}  // namespace detail

extern template detail::Records detail::records(decltype(ops::special)&);

}  // namespace tenon
