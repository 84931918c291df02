#pragma once

/// Activation functions, which are all elementwise formulas: `g.add(ops::Elu{.alpha = 0.5F}, x)`.

#include <numbers>

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct Relu {
  static constexpr auto sig = signature({.name = "Relu",
                                         .types = {"T: reals"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "max(x, 0)."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::max(x, T(0));
  }
};

struct LeakyRelu {
  static constexpr auto sig = signature({.name = "LeakyRelu",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "x, times alpha where it is negative."});
  float alpha = 0.01F;
  static constexpr auto attrs = fields(field("alpha", &LeakyRelu::alpha));

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::where(x < T(0), T(alpha) * x, x);
  }
};

struct PRelu {
  static constexpr auto sig = signature({.name = "PRelu",
                                         .types = {"T: reals"},
                                         .inputs = {"x: T", "slope: T"},
                                         .outputs = {"y: T"},
                                         .doc = "x, times slope where it is negative."});

  template <class T>
  TENON_FN T operator()(T x, T slope) const {
    return math::where(x < T(0), slope * x, x);
  }
};

struct ChannelPRelu {
  static constexpr auto sig = signature({.name = "ChannelPRelu",
                                         .types = {"T: reals"},
                                         .inputs = {"x: T[...]", "slope: T[c]"},
                                         .outputs = {"y: T[...]"},
                                         .doc = "PRelu with a slope for each channel."});
  std::int64_t axis = 1;
  static constexpr auto attrs =
      fields(field("axis", &ChannelPRelu::axis, {.doc = "The axis of the channels."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x, AnyValue slope) const;
};

struct Elu {
  static constexpr auto sig = signature({.name = "Elu",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "x, or alpha (exp(x) - 1) where it is negative."});
  float alpha = 1;
  static constexpr auto attrs = fields(field("alpha", &Elu::alpha));

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::where(x < T(0), T(alpha) * math::expm1(x), x);
  }
};

struct Selu {
  static constexpr auto sig = signature({.name = "Selu",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "Elu, times gamma."});
  float alpha = 1.67326319F;
  float gamma = 1.05070102F;
  static constexpr auto attrs = fields(field("alpha", &Selu::alpha), field("gamma", &Selu::gamma));

  template <class T>
  TENON_FN T operator()(T x) const {
    return T(gamma) * Elu{alpha}(x);
  }
};

struct Clip {
  static constexpr auto sig = signature({.name = "Clip",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "x, kept between min and max."});
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  static constexpr auto attrs = fields(field("min", &Clip::min), field("max", &Clip::max));

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::clamp(x, T(min), T(max));
  }
};

struct Sigmoid {
  static constexpr auto sig = signature({.name = "Sigmoid",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "1 / (1 + exp(-x))."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return T(1) / (T(1) + math::exp(-x));
  }
  /// The gradient is computed from y alone, which spares a second exponential.
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct HardSigmoid {
  static constexpr auto sig = signature({.name = "HardSigmoid",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "alpha x + beta, kept between 0 and 1."});
  float alpha = 0.2F;
  float beta = 0.5F;
  static constexpr auto attrs =
      fields(field("alpha", &HardSigmoid::alpha), field("beta", &HardSigmoid::beta));

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::clamp(T(alpha) * x + T(beta), T(0), T(1));
  }
};

struct HardSwish {
  static constexpr auto sig =
      signature({.name = "HardSwish",
                 .types = {"T: floats"},
                 .inputs = {"x: T"},
                 .outputs = {"y: T"},
                 .doc = "x times x / 6 + 1 / 2, the latter kept between 0 and 1."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return x * math::clamp(x * T(1.0 / 6) + T(0.5), T(0), T(1));
  }
};

struct Tanh {
  static constexpr auto sig = signature({.name = "Tanh",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The hyperbolic tangent."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::tanh(x);
  }
};

struct Softplus {
  static constexpr auto sig = signature({.name = "Softplus",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "log(1 + exp(x)), without overflow."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return math::max(x, T(0)) + math::log1p(math::exp(-math::abs(x)));
  }
  /// The gradient is stated because the derived one would be wrong at 0, where `max` and `abs` each
  /// have a kink although their sum has none.
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Gelu {
  static constexpr auto sig = signature({.name = "Gelu",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "x times the normal distribution function of x."});
  enum class Approximation : std::uint8_t { none, tanh };
  Approximation approximate = Approximation::none;
  static constexpr auto attrs =
      fields(field("approximate", &Gelu::approximate, {.choices = "none|tanh"}));

  template <class T>
  TENON_FN T operator()(T x) const {
    const T curve = approximate == Approximation::none
                        ? math::erf(x * T(std::numbers::sqrt2 / 2))
                        : math::tanh(T(std::numbers::sqrt2 * std::numbers::inv_sqrtpi) *
                                     (x + T(0.044715) * x * x * x));
    return T(0.5) * x * (T(1) + curve);
  }
};

inline constexpr auto activation = operators<Relu, LeakyRelu, PRelu, ChannelPRelu, Elu, Selu, Clip,
                                             Sigmoid, HardSigmoid, HardSwish, Tanh, Softplus, Gelu>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::activation)&);

}  // namespace tenon
