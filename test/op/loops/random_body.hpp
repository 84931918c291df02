#pragma once

/// Random indexed bodies. Each is a tree, which is evaluated both with Tenon's `math` and with
/// plain numbers and loops. The second shares no code with Tenon.

#include <random>

#include <tenon/tenon.hpp>

namespace tenon::test::bodies {

/// `axis`, `axis + offset`, `axis - other`, `offset - 2 axis`, `(axis + offset) % n` or `k(axis)`.
struct Position {
  enum class Form : std::uint8_t { plain, shifted, difference, reversed, periodic, looked_up };

  Form form = Form::plain;
  /// These count the loops from the outermost.
  int axis = 0;
  int other = 0;
  int offset = 0;
};

struct Access {
  /// Of `a[n, m]`, `b[m]` and `c[n]`. A scatter adds to outputs like the first two.
  int tensor = 0;
  std::array<detail::Boundary, 2> boundaries{};
  std::array<Position, 2> position{};
};

struct Expression {
  // clang-format off
  enum class Kind : std::uint8_t {
    read, literal, counter, carry, add, sub, mul, tanh, greater, masked, guarded_root,
    sum, minimum, maximum, log_sum_exp, product, at_argmax, scan, scan_backwards, vector_scan
  };
  // clang-format on
  /// n, m, 3, the positions before `axis`, a window around it, or a length that `k` gives.
  enum class Span : std::uint8_t { n, m, three, before, window, looked_up };

  Kind kind = Kind::literal;
  Access access{};
  Span span = Span::n;
  int axis = 0;
  double number = 0;
  std::vector<Expression> parts{};
};

struct Body {
  std::int64_t n;
  std::int64_t m;
  /// For `y[i, j]` and `z[i]`, or to add at the places for each i and j.
  std::vector<Expression> values;
  std::vector<Access> places;
  bool has_parts = true;
};

class BodyGenerator {
 public:
  explicit BodyGenerator(unsigned seed) : random_(seed) {}

  Body generate() {
    constexpr std::int64_t sizes[]{1, 2, 3, 5, 9, 17, 70, 300, 1100};
    body_ = {sizes[below(9)], sizes[below(9)], {}, {}};
    if (body_.n * body_.m > 30'000) (below(2) == 0 ? body_.n : body_.m) = 6;
    loops_ = {{Span::n, true}, {Span::m, true}};
    const auto elements = static_cast<double>(body_.n * body_.m);
    for (int i = 0; i < 3; ++i) {
      body_.values.push_back(expression(4, 200'000 / elements));
      Access place = access(below(2));
      for (int axis = 0; axis < 2; ++axis) {
        // An output's negative positions do not count from its end.
        Position& own = place.position[axis];
        if (place.boundaries[axis] == detail::Boundary::checked) own.offset = std::abs(own.offset);
        if (place.boundaries[axis] == detail::Boundary::checked &&
            own.form == Position::Form::periodic)
          own.axis = axis;
      }
      body_.places.push_back(place);
    }
    return body_;
  }

 private:
  using Kind = Expression::Kind;
  using Span = Expression::Span;
  struct Loop {
    Span span;
    bool can_scan;
  };

  int below(std::size_t count) { return static_cast<int>(random_() % count); }

  double length(Span span) const {
    if (span == Span::three || span == Span::window || span == Span::looked_up) return 5;
    return static_cast<double>(span == Span::n   ? body_.n
                               : span == Span::m ? body_.m
                                                 : std::max(body_.n, body_.m));
  }

  Access access(int tensor) {
    Access result{tensor};
    for (int i = 0; i < 2; ++i) {
      if (below(2) == 0) result.boundaries[i] = detail::Boundary(2 + below(4));
      Position& position = result.position[i];
      position = {Position::Form(std::max(below(8) - 2, 0)), below(loops_.size()),
                  below(loops_.size()), below(7) - 3};
      if (below(2) == 0) position.axis = static_cast<int>(loops_.size()) - 1;
      if (result.boundaries[i] != detail::Boundary::checked) continue;
      const Span wanted = tensor == 1 || i == 1 ? Span::m : Span::n;
      if (below(5) > 0 && loops_[position.axis].span != wanted)
        position.axis = wanted == Span::n ? 0 : 1;
      position.form = loops_[position.axis].span == wanted && below(6) > 0
                          ? Position::Form::plain
                          : Position::Form::periodic;
    }
    return result;
  }

  /// The plain evaluation may take about `budget` steps.
  Expression expression(int depth, double budget) {
    Expression e{Kind(depth == 0 ? std::max(below(7) - 3, 0) : below(20)), access(below(3)),
                 Span(below(6)), below(loops_.size()), below(9) / 4.0 - 1};
    const bool is_sequential = e.kind == Kind::product || e.kind >= Kind::scan;
    const double steps = e.kind >= Kind::scan ? 3 * length(loops_[e.axis].span) : length(e.span);
    const bool is_refused = (e.kind == Kind::carry && !is_in_step_) ||
                            (e.kind >= Kind::sum && steps > budget) ||
                            (is_sequential && (is_in_step_ || has_computed_range())) ||
                            (e.kind >= Kind::scan && !loops_[e.axis].can_scan);
    if (is_refused) e.kind = depth == 0 ? Kind::read : Kind::mul;
    if (e.kind <= Kind::carry) return e;
    if (e.kind < Kind::sum) {
      e.parts = {expression(depth - 1, budget), expression(depth - 1, budget)};
    } else if (e.kind >= Kind::scan) {
      body_.has_parts = false;
      is_in_step_ = true;
      e.parts = {expression(depth - 1, budget / steps)};
      is_in_step_ = false;
    } else {
      // The others have no finite result for an empty range.
      const bool may_be_empty = e.span == Span::before || e.span == Span::looked_up;
      if (may_be_empty && e.kind != Kind::sum && e.kind != Kind::product) e.span = Span::window;
      if (e.kind == Kind::product && e.span > Span::three && std::max(body_.n, body_.m) < 9)
        e.span = Span::three;
      body_.has_parts = body_.has_parts && e.span <= Span::three && e.kind != Kind::product;
      loops_.push_back({e.span, e.span <= Span::three});
      e.parts = {expression(depth - 1, budget / steps)};
      loops_.pop_back();
    }
    return e;
  }

  bool has_computed_range() const {
    return std::ranges::any_of(loops_, [](const Loop& loop) { return loop.span > Span::three; });
  }

  std::mt19937 random_;
  Body body_{};
  std::vector<Loop> loops_;
  bool is_in_step_ = false;
};

/// Evaluates expressions on the `Real`s and `Integer`s of a `World`.
template <class World>
class Evaluator {
 public:
  using Real = typename World::Real;
  using Integer = typename World::Integer;

  Evaluator(const World& world, Integer i, Integer j) : world_(world), axes_{i, j} {}

  Integer position(const Access& access, int i) const {
    using enum Position::Form;
    const auto& [form, axis, other, offset] = access.position[i];
    switch (form) {
      case plain: return axes_[axis];
      case shifted: return axes_[axis] + offset;
      case difference: return axes_[axis] - axes_[other];
      case reversed: return offset - 2 * axes_[axis];
      case periodic:
        return (axes_[axis] + offset) % (access.tensor == 1 || i == 1 ? world_.m : world_.n);
      default: return world_.look_up(axes_[axis]);
    }
  }

  Real operator()(const Expression& e) {
    using enum Expression::Kind;
    const auto part = [&](int i) { return (*this)(e.parts[i]); };
    switch (e.kind) {
      case read: return world_.read(e.access, position(e.access, 0), position(e.access, 1));
      case literal: return e.number;
      case counter: return world_.real(axes_[e.axis] % 7) / 4;
      case carry: return carry_;
      case add: return part(0) + part(1);
      case sub: return part(0) - part(1);
      case mul: return part(0) * part(1);
      case tanh: return math::tanh(part(0));
      case greater: return math::max(part(0), part(1) + 0.13);
      case masked: return math::where(axes_[e.axis] <= axes_.back() - 1, part(0), part(1));
      case guarded_root: {
        const Real x = part(0) + 0.13;
        return math::where(x > 0.3, math::sqrt(x), part(1));
      }
      default: return e.kind >= scan ? scanned(e) : reduced(e);
    }
  }

 private:
  Real reduced(const Expression& e) {
    using enum Expression::Span;
    const Integer at = axes_[e.axis];
    const Integer begin = e.span == window ? at - 1 : Integer(0);
    const Integer ends[]{world_.n, world_.m, 3, at, at + 2, world_.look_up(at)};
    const auto term = [&](Integer k) -> Real {
      axes_.push_back(k);
      const Real value = (*this)(e.parts[0]);
      axes_.pop_back();
      if (e.kind == Expression::Kind::product) return 1 + math::tanh(value) / 64;
      // Without this, terms would often tie, and rounding would choose among them.
      return e.kind == Expression::Kind::sum ? value / 8 : value + math::sin(world_.real(k)) / 16;
    };
    return world_.reduce(e.kind, begin, ends[static_cast<int>(e.span)], term);
  }

  Real scanned(const Expression& e) {
    const auto input = [&](Integer t, Real carry) -> Real {
      const Integer outer = std::exchange(axes_[e.axis], t);
      carry_ = carry;
      const Real value = (*this)(e.parts[0]);
      axes_[e.axis] = outer;
      return math::tanh(value) / 8;
    };
    const Integer now = axes_[e.axis];
    return world_.scan(e.kind, now, e.axis, e.number, input);
  }

  const World& world_;
  std::vector<Integer> axes_;
  Real carry_ = 0;
};

}  // namespace tenon::test::bodies
