/// The manual's operators, and one for each kind of port, attribute and body that hosts must take.

#include <tenon/export.hpp>
#include <tenon/op/kernel.hpp>

#include "loop_bodies.hpp"

namespace example {

struct Swish {
  static constexpr auto sig = signature({.name = "Swish",
                                         .types = {"T: {bf16, f32, f64}"},
                                         .inputs = {"x: T", "gate: T"},
                                         .outputs = {"y: T"},
                                         .doc = "x times the sigmoid of beta times gate."});
  float beta = 1;
  static constexpr auto attrs = fields(field("beta", &Swish::beta, {.min = 0}));

  template <class T>
  T operator()(T x, T gate) const {
    return x / (T(1) + math::exp(-T(beta) * gate));
  }
};

struct ComplexSquare {
  static constexpr auto sig =
      signature({.name = "ComplexSquare", .inputs = {"z: c128"}, .outputs = {"w: c128"}});

  AnyValue compose(AnyValue z) const { return z * z; }
};

struct Midpoints {
  static constexpr auto sig = signature({.name = "Midpoints",
                                         .types = {"T: {f32, f64}"},
                                         .inputs = {"x: T[n + 1]"},
                                         .outputs = {"y: T[n]"}});

  auto element(auto index, auto x) const {
    const auto [i] = index;
    return (x(i) + x(i + 1)) / 2;
  }
};

struct Blend {
  static constexpr auto sig = signature({.name = "Blend",
                                         .types = {"T: {f32, f64}"},
                                         .inputs = {"x: T[n]", "bias?: T[n]", "terms...: T[n]"},
                                         .outputs = {"y: T[n]"}});
  std::vector<double> weights{};
  std::string sign = "plus";
  bool doubled = false;
  static constexpr auto attrs =
      fields(field("weights", &Blend::weights), field("sign", &Blend::sign),
             field("doubled", &Blend::doubled));

  AnyValue compose(AnyValue x, AnyValue bias, const std::vector<AnyValue>& terms) const {
    for (std::size_t i = 0; i < terms.size(); ++i)
      x = x + terms[i] * (i < weights.size() ? weights[i] : 1);
    if (bias) x = x + bias;
    return x * ((doubled ? 2 : 1) * (sign == "plus" ? 1 : -1));
  }
};

/// A kernel without a gradient, whose output's type is chosen.
struct Repeat {
  static constexpr auto sig = signature({.name = "Repeat",
                                         .types = {"T: {f32, i64}", "U: {f32, f64} = f64"},
                                         .inputs = {"x: T[n]"},
                                         .outputs = {"y: U[2 * n]"}});

  void compute(const auto& x, auto& y) const {
    if (x.size() == 13) throw std::out_of_range("thirteen is unlucky");
    for (std::size_t i = 0; i < y.size(); ++i) y(i) = x(i / 2);
  }
};

}  // namespace example

using namespace example;

TENON_EXPORT(manual, operators<Gravity, GaussianProduct, SelectiveScan, Deposit> |
                         operators<Swish, ComplexSquare, Midpoints, Blend, Repeat> |
                         with<Swish>(OnnxName{"com.example", "Gated"}));
