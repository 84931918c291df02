#pragma once

/// Elementwise arithmetic, which broadcasts as in NumPy: `g.add(ops::Pow{}, x, y)`.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct Add {
  static constexpr auto sig = signature({.name = "Add",
                                         .types = {"T: numbers"},
                                         .inputs = {"a: T", "b: T"},
                                         .outputs = {"y: T"},
                                         .traits = {.commutative = true},
                                         .doc = "a + b."});

  template <class T>
  TENON_FN T operator()(T a, T b) const {
    return a + b;
  }
};

struct Sub {
  static constexpr auto sig = signature({.name = "Sub",
                                         .types = {"T: numbers"},
                                         .inputs = {"a: T", "b: T"},
                                         .outputs = {"y: T"},
                                         .doc = "a - b."});

  template <class T>
  TENON_FN T operator()(T a, T b) const {
    return a - b;
  }
};

struct Mul {
  static constexpr auto sig = signature({.name = "Mul",
                                         .types = {"T: numbers"},
                                         .inputs = {"a: T", "b: T"},
                                         .outputs = {"y: T"},
                                         .traits = {.commutative = true},
                                         .doc = "a * b."});

  template <class T>
  TENON_FN T operator()(T a, T b) const {
    return a * b;
  }
};

struct Div {
  static constexpr auto sig =
      signature({.name = "Div",
                 .types = {"T: numbers"},
                 .inputs = {"a: T", "b: T"},
                 .outputs = {"y: T"},
                 .doc = "a / b. Integers round towards zero, and give 0 where b is 0."});

  template <class T>
  TENON_FN T operator()(T a, T b) const {
    return a / b;
  }
};

struct Pow {
  static constexpr auto sig = signature({.name = "Pow",
                                         .types = {"T: reals", "E: reals"},
                                         .inputs = {"base: T", "exponent: E"},
                                         .outputs = {"y: T"},
                                         .doc = "base to the power of exponent."});

  template <class T, class E>
  TENON_FN auto operator()(T base, E exponent) const {
    return math::pow(base, exponent);
  }
};

struct Min {
  static constexpr auto sig = signature({.name = "Min",
                                         .types = {"T: reals"},
                                         .inputs = {"a: T", "b: T"},
                                         .outputs = {"y: T"},
                                         .traits = {.commutative = true},
                                         .doc = "The smaller of a and b, or NaN if either is."});

  template <class T>
  TENON_FN T operator()(T a, T b) const {
    return math::min(a, b);
  }
};

struct Max {
  static constexpr auto sig = signature({.name = "Max",
                                         .types = {"T: reals"},
                                         .inputs = {"a: T", "b: T"},
                                         .outputs = {"y: T"},
                                         .traits = {.commutative = true},
                                         .doc = "The larger of a and b, or NaN if either is."});

  template <class T>
  TENON_FN T operator()(T a, T b) const {
    return math::max(a, b);
  }
};

struct Neg {
  static constexpr auto sig = signature({.name = "Neg",
                                         .types = {"T: numbers"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "-x."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return -x;
  }
};

struct Abs {
  static constexpr auto sig = signature({.name = "Abs",
                                         .types = {"T: reals"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "|x|."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::abs(x);
  }
};

struct Sign {
  static constexpr auto sig = signature({.name = "Sign",
                                         .types = {"T: reals"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "-1, 0 or 1."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::where(x > T(0), T(1), math::where(x < T(0), T(-1), x));
  }
};

struct Reciprocal {
  static constexpr auto sig = signature({.name = "Reciprocal",
                                         .types = {"T: {floats, complex}"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "1 / x."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return T(1) / x;
  }
};

struct Floor {
  static constexpr auto sig = signature({.name = "Floor",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "Rounds down."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::floor(x);
  }
};

struct Ceil {
  static constexpr auto sig = signature({.name = "Ceil",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "Rounds up."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::ceil(x);
  }
};

struct Round {
  static constexpr auto sig = signature({.name = "Round",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "Rounds to nearest, ties to even."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::round(x);
  }
};

struct Sqrt {
  static constexpr auto sig = signature({.name = "Sqrt",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The square root."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::sqrt(x);
  }
};

struct Exp {
  static constexpr auto sig = signature({.name = "Exp",
                                         .types = {"T: {floats, complex}"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "e to the power of x."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::exp(x);
  }
};

struct Log {
  static constexpr auto sig = signature({.name = "Log",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The natural logarithm."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::log(x);
  }
};

struct Sin {
  static constexpr auto sig = signature({.name = "Sin",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The sine."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::sin(x);
  }
};

struct Cos {
  static constexpr auto sig = signature({.name = "Cos",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The cosine."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::cos(x);
  }
};

struct Erf {
  static constexpr auto sig = signature({.name = "Erf",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The error function."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::erf(x);
  }
};

struct Sum {
  static constexpr auto sig = signature({.name = "Sum",
                                         .types = {"T: numbers"},
                                         .inputs = {"terms...: T[...]"},
                                         .outputs = {"sum: T[...]"},
                                         .doc = "Adds tensors of one shape. As nothing broadcasts, "
                                                "any of them tells the shape of all."});

  AnyValue compose(const std::vector<AnyValue>& terms) const {
    require(!terms.empty(), "it needs at least one input");
    AnyValue sum = terms[0];
    for (std::size_t i = 1; i < terms.size(); ++i) sum = sum.graph().add(Add{}, sum, terms[i]);
    return sum;
  }
};

struct Range {
  static constexpr auto sig = signature({.name = "Range",
                                         .types = {"T: reals = i64"},
                                         .outputs = {"y: T[n]"},
                                         .doc = "start, start + step and so on, short of limit."});
  double start = 0;
  double limit = 0;
  double step = 1;
  static constexpr auto attrs = fields(field("start", &Range::start), field("limit", &Range::limit),
                                       field("step", &Range::step));

  void infer(Inference& types) const;
  void lower(detail::Lowering& node) const;
};

inline constexpr auto arithmetic =
    operators<Add, Sub, Mul, Div, Pow, Min, Max, Neg, Abs, Sign, Reciprocal, Floor, Ceil, Round,
              Sqrt, Exp, Log, Sin, Cos, Erf, Sum, Range>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::arithmetic)&);

}  // namespace tenon
