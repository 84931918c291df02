#include <algorithm>

#include <tenon/core/error.hpp>
#include <tenon/core/recycled.hpp>
#include <tenon/op/math.hpp>

#include "op/compact.hpp"
#include "op/term.hpp"

namespace tenon::detail {
namespace {

std::shared_ptr<const Term> share(Term term) {
  for (const auto& argument : term.operands()) term.promotes = term.promotes || argument->promotes;
  return std::allocate_shared<const Term>(RecyclingAllocator<Term>(), std::move(term));
}

/// The type of `min`, `max` or `where` between two terms, which keeps truth values as they are.
std::optional<DType> selected_type(const Term& a, const Term& b) {
  const bool truths = a.dtype == DType::boolean && b.dtype == DType::boolean;
  return truths ? DType::boolean : common_lane(a, b);
}

Term cast_literal(const Term& literal, DType dtype) {
  return visit(dtype, [&]<class T>(std::type_identity<T>) {
    const T held = std::visit([](auto value) { return convert<T>(value); }, literal.value);
    using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
    return Term{.dtype = dtype, .value = convert<Wide>(held)};
  });
}

/// Whether `term` must become f64 to meet `other`.
bool needs_promotion(const Term& term, const Term& other) {
  return term.promotes && term.dtype && is_integer(*term.dtype) && !other.dtype &&
         is_real_valued(other);
}

}  // namespace

bool is_real_valued(const Term& term) {
  if (term.dtype) return is_float(*term.dtype);
  return std::holds_alternative<double>(term.value) ||
         std::ranges::any_of(term.operands(),
                             [](const auto& each) { return is_real_valued(*each); });
}

Traced promoting(const Traced& load) {
  if (load.is_complex()) return load;
  Term term = load.term();
  term.promotes = true;
  return Traced(share(std::move(term)));
}

Traced replayed(const Term& term, std::span<const Traced> arguments) {
  if (term.primitive == Primitive::cast && term.dtype) return arguments[0].cast(*term.dtype);
  if (arguments.size() == 3) return Traced::where(arguments[0], arguments[1], arguments[2]);
  return Traced::record(term.primitive, arguments[0], arguments.size() > 1 ? arguments[1] : 0);
}

Traced Traced::integer(std::int64_t value) { return {share({.value = value}), nullptr}; }
Traced Traced::real(double value) { return {share({.value = value}), nullptr}; }

Traced Traced::input(int index, DType dtype) {
  // `trace_operand` decodes it, once, where it is read from memory.
  if (is_compact(dtype)) return input(index, compute_type(dtype));
  const auto load = [&](bool imaginary) {
    return share({.primitive = Primitive::load,
                  .dtype = real_type(dtype),
                  .input = index,
                  .imaginary = imaginary});
  };
  return {load(false), tenon::is_complex(dtype) ? load(true) : nullptr};
}

Traced Traced::record(Primitive p, const Traced& a, const Traced& b) {
  if (a.is_complex() || b.is_complex()) return record_complex(p, a, b);
  const bool is_real_function = p >= Primitive::sqrt && p <= Primitive::erf;
  if (needs_promotion(a.term(), is_real_function ? Term{.value = 0.0} : b.term())) {
    return record(p, a.cast(DType::f64), b);
  }
  if (needs_promotion(b.term(), a.term())) return record(p, a, b.cast(DType::f64));
  // As with `std::pow`, an integer's power is taken in f64, since f32 would round even an i32.
  if (p == Primitive::pow && is_integer(a.term().dtype.value_or(DType::f32)) &&
      b.term().lane() == DType::f32) {
    return record(p, a.cast(DType::f64), b);
  }
  Term term{p, common_lane(a.term(), b.term()), {a.re_, b.re_}};
  if (is_comparison(p)) term.dtype = DType::boolean;
  if (p == Primitive::min || p == Primitive::max) term.dtype = selected_type(a.term(), b.term());
  return {share(std::move(term)), nullptr};
}

Traced Traced::record_complex(Primitive p, const Traced& a, const Traced& b) {
  const Traced ar = a.real();
  const Traced ai = a.imag();
  const Traced br = b.real();
  const Traced bi = b.imag();
  switch (p) {
    case Primitive::neg: return complex(-ar, -ai);
    case Primitive::add: return complex(ar + br, ai + bi);
    case Primitive::sub: return complex(ar - br, ai - bi);
    case Primitive::equal: return ar == br && ai == bi;
    case Primitive::exp: {
      const Traced phasor = complex(math::cos(ai), math::sin(ai));
      return ar.term().is_literal(0) ? phasor : math::exp(ar) * phasor;
    }
    case Primitive::mul:
      if (!a.is_complex()) return complex(ar * br, ar * bi);
      if (!b.is_complex()) return complex(ar * br, ai * br);
      return complex(ar * br - ai * bi, ar * bi + ai * br);
    // These two scale by the larger part, so that squaring it cannot overflow.
    case Primitive::div: {
      if (!b.is_complex()) return complex(ar / br, ai / br);
      const Traced unit = b / math::max(math::abs(br), math::abs(bi));
      return a * math::conj(unit) / (br * unit.real() + bi * unit.imag());
    }
    case Primitive::abs: {
      const Traced high = math::max(math::abs(ar), math::abs(ai));
      // At a tie this is the part that `high` is not, so the derivative sees both.
      const Traced low = math::min(math::abs(ai), math::abs(ar));
      const Traced ratio = where(high == 0 || high == HUGE_VAL, 1, low / high);
      return high * math::sqrt(1 + ratio * ratio);
    }
    default: fail("of the math functions, only exp, abs and where take complex values");
  }
}

Traced Traced::where(const Traced& condition, const Traced& a, const Traced& b) {
  if (a.is_complex() || b.is_complex()) {
    return complex(where(condition, a.real(), b.real()), where(condition, a.imag(), b.imag()));
  }
  if (needs_promotion(a.term(), b.term())) return where(condition, a.cast(DType::f64), b);
  if (needs_promotion(b.term(), a.term())) return where(condition, a, b.cast(DType::f64));
  const auto is_whole_literal = [](const Term& term) {
    return !term.dtype && !is_real_valued(term);
  };
  if (condition.term().promotes && is_whole_literal(a.term()) && is_whole_literal(b.term())) {
    return where(condition, a.cast(DType::i64), b);
  }
  const Part truth = condition.cast(DType::boolean).re_;
  return {share({Primitive::where, selected_type(a.term(), b.term()), {truth, a.re_, b.re_}}),
          nullptr};
}

Traced Traced::complex(const Traced& re, const Traced& im) {
  require(!re.is_complex() && !im.is_complex(), "math::complex takes real parts");
  return {re.re_, im.re_};
}

Traced Traced::cast(DType dtype) const {
  if (is_compact(dtype)) return decoded(dtype, encoded(dtype, *this));
  if (tenon::is_complex(dtype)) {
    return complex(real().cast(real_type(dtype)), imag().cast(real_type(dtype)));
  }
  if (dtype == DType::boolean && (is_complex() || re_->dtype != dtype)) return *this != 0;
  if (re_->dtype == dtype) return real();
  if (re_->primitive == Primitive::literal && re_->dtype != DType::u64) {
    return {share(cast_literal(*re_, dtype)), nullptr};
  }
  return {share({Primitive::cast, dtype, {re_}}), nullptr};
}

}  // namespace tenon::detail
