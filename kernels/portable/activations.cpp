#include "portable/activations.hpp"

#include <algorithm>
#include <array>
#include <numbers>
#include <optional>

#include "core/recycler.hpp"
#include "engine/registers.hpp"

namespace tenon::detail::kernels {
namespace {

using Code = RecycledVector<Instruction>;

/// In two unknowns, x and t, of degree at most 3 and 1.
class Polynomial {
 public:
  static constexpr int x_powers = 4;

  static Polynomial term(double coefficient, int x_power = 0, int t_power = 0) {
    Polynomial result;
    result.terms_.at(t_power * x_powers + x_power) = coefficient;
    return result;
  }

  Polynomial operator+(Polynomial other) const {
    for (int i = 0; i < size; ++i) other.terms_[i] += terms_[i];
    return other;
  }

  /// Nothing if the degree would be too high.
  std::optional<Polynomial> times(const Polynomial& other) const {
    Polynomial result;
    for (int i = 0; i < size; ++i) {
      for (int j = 0; j < size && terms_[i] != 0; ++j) {
        if (other.terms_[j] == 0) continue;
        if (i % x_powers + j % x_powers >= x_powers || i + j >= size) return std::nullopt;
        result.terms_[i + j] += terms_[i] * other.terms_[j];
      }
    }
    return result;
  }

  /// Up to the rounding of its constants to single precision.
  bool matches(const Polynomial& exact) const {
    return std::ranges::equal(terms_, exact.terms_, [](double a, double b) {
      return std::abs(a - b) <= 3e-7 * std::abs(b);
    });
  }

 private:
  static constexpr int size = 2 * x_powers;

  std::array<double, size> terms_{};
};

/// The values of a formula as polynomials in two of them, where they are such.
class Expansion {
 public:
  Expansion(const Code& code, int x, int t) : code_(code) {
    known_[x] = Polynomial::term(1, 1);
    known_[t] = Polynomial::term(1, 0, 1);
  }

  bool is(int value, const Polynomial& exact) {
    const std::optional<Polynomial> found = of(value);
    return found && found->matches(exact);
  }

 private:
  std::optional<Polynomial> of(int value) {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    const std::optional<Polynomial> result = expand(code_[value]);
    return known_[value] = result;
  }

  std::optional<Polynomial> expand(const Instruction& instruction) {
    using enum Primitive;
    const Primitive primitive = instruction.primitive;
    if (instruction.lane != DType::f32) return std::nullopt;
    if (primitive == literal) return Polynomial::term(instruction.literal<float>());
    if (primitive != neg && primitive != add && primitive != mul && primitive != div &&
        primitive != pow) {
      return std::nullopt;
    }
    const std::optional<Polynomial> a = of(instruction.arguments[0]);
    if (!a) return std::nullopt;
    if (primitive == neg) return a->times(Polynomial::term(-1));
    if (primitive == add || primitive == mul) {
      const std::optional<Polynomial> b = of(instruction.arguments[1]);
      if (!b) return std::nullopt;
      return primitive == add ? *a + *b : a->times(*b);
    }
    const Instruction& second = code_[instruction.arguments[1]];
    if (second.primitive != literal) return std::nullopt;
    if (primitive == div) return a->times(Polynomial::term(1.0 / second.literal<float>()));
    const std::optional<Polynomial> square = a->times(*a);
    return square && second.literal<float>() == 3 ? square->times(*a) : std::nullopt;
  }

  const Code& code_;
  RecycledMap<int, std::optional<Polynomial>> known_;
};

/// What `value` is of x, given the transcendental function `t` that it is built on.
std::optional<Activation> activation_at(const Code& code, Expansion& values, int value, int t) {
  constexpr auto term = Polynomial::term;
  const Instruction& own = code[value];
  if (code[t].primitive != Primitive::exp) {
    if (!values.is(value, term(0.5, 1, 0) + term(0.5, 1, 1))) return std::nullopt;
    return code[t].primitive == Primitive::erf ? Activation::gelu : Activation::gelu_tanh;
  }
  const auto is_fraction = [&](const Instruction& each, int x_power) {
    return each.primitive == Primitive::div && values.is(each.arguments[0], term(1, x_power, 0)) &&
           values.is(each.arguments[1], term(1, 0, 0) + term(1, 0, 1));
  };
  if (is_fraction(own, 0)) return Activation::sigmoid;
  if (is_fraction(own, 1)) return Activation::silu;
  for (int i = 0; i < 2 && own.primitive == Primitive::mul; ++i) {
    if (values.is(own.arguments[i], term(1, 1, 0)) && is_fraction(code[own.arguments[1 - i]], 0)) {
      return Activation::silu;
    }
  }
  return std::nullopt;
}

/// What an activation gives to its transcendental function.
std::optional<Polynomial> inner_part(Primitive primitive) {
  constexpr double root = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  switch (primitive) {
    case Primitive::exp: return Polynomial::term(-1, 1);
    case Primitive::erf: return Polynomial::term(std::numbers::sqrt2 / 2, 1);
    case Primitive::tanh: return Polynomial::term(root, 1) + Polynomial::term(root * 0.044715, 3);
    default: return std::nullopt;
  }
}

/// Instruction `t` and those that it depends on, as far back as the argument of an activation can
/// be.
RecycledVector<int> near_sources(const Code& code, int t) {
  constexpr std::size_t most = 16;
  RecycledVector<int> found{t};
  for (std::size_t i = 0; i < std::min(found.size(), most); ++i) {
    for (const int argument : arguments_of(code[found[i]])) {
      if (std::ranges::count(found, argument) == 0) found.push_back(argument);
    }
  }
  return found;
}

/// `where(x < 0, slope * x, x)` is `max(slope * x, x)` to the bit, if the slope is above 0 and at
/// most 1. The interpreter runs that in registers, where the first takes three passes.
void simplify_leaky_rectifier(const Code& code, Instruction& choice) {
  if (choice.primitive != Primitive::where || choice.lane != DType::f32) return;
  const auto [condition, scaled, x] = choice.arguments;
  // NaN if it is no literal.
  const auto number = [&](int value) {
    return code[value].primitive == Primitive::literal ? code[value].literal<float>() : NAN;
  };
  const Instruction& test = code[condition];
  const Instruction& product = code[scaled];
  if (test.primitive != Primitive::less || test.arguments[0] != x ||
      number(test.arguments[1]) != 0 || product.primitive != Primitive::mul) {
    return;
  }
  for (int side = 0; side < 2; ++side) {
    const float slope = number(product.arguments[side]);
    if (product.arguments[1 - side] == x && slope > 0 && slope <= 1)
      choice = {.primitive = Primitive::max, .lane = DType::f32, .arguments = {scaled, x}};
  }
}

}  // namespace

RecycledMap<int, Activation> recognise_activations(Formula& formula) {
  // An activation's instructions are assembled one after another, so its last is never far.
  constexpr int longest_tail = 16;
  const Code code = formula.code;
  RecycledMap<int, Activation> activations;
  for (int t = 0; t < std::ssize(code); ++t) {
    simplify_leaky_rectifier(code, formula.code[t]);
    const std::optional<Polynomial> inner = inner_part(code[t].primitive);
    if (!inner || code[t].lane != DType::f32) continue;
    for (const int x : near_sources(code, t)) {
      Expansion values(code, x, t);
      if (x == t || !values.is(code[t].arguments[0], *inner)) continue;
      for (int value = t + 1; value < std::min<std::int64_t>(t + longest_tail, std::ssize(code));
           ++value) {
        const std::optional<Activation> activation = activation_at(code, values, value, t);
        if (!activation) continue;
        activations[value] = *activation;
        formula.code[value] = {.primitive = code[t].primitive, .arguments = {x}};
      }
    }
  }
  return activations;
}

}  // namespace tenon::detail::kernels
