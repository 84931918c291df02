#pragma once

/// Arithmetic on sizes that a program leaves open:
///
///     Shape y = types.input(0);
///     y[-1] = (y[-1].extent() + 1) / 2;
///
/// While `compile` plans a graph whose inputs vary, each open dimension is a symbol, and other
/// sizes are expressions in those. A comparison is answered from the inputs that the plan is being
/// made for, and the answer becomes a *guard*: inputs that would give another get another plan.

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <tenon/core/error.hpp>

namespace tenon {

namespace detail {
struct Expression;
}

/// Thrown on asking for a size, rank or type that is not known yet. It merely ends a shape rule or
/// postpones a composition, so those need not test before they ask.
class NotKnown : public Error {
 public:
  using Error::Error;
};

/// An integer that is a constant, or an expression in open sizes. Overflow throws.
class Size {
 public:
  Size() = default;
  template <std::integral Integer>
  Size(Integer value) : constant_(static_cast<std::int64_t>(value)) {}

  bool is_constant() const { return expression_ == nullptr; }
  /// Throws NotKnown unless it is a constant.
  std::int64_t value() const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  /// Rounds down.
  friend Size operator/(const Size& a, const Size& b);
  friend Size operator%(const Size& a, const Size& b);
  friend Size min(const Size& a, const Size& b);
  friend Size max(const Size& a, const Size& b);

  // These throw NotKnown if the answer depends on data.
  friend bool operator==(const Size& a, const Size& b);
  friend bool operator>=(const Size& a, const Size& b);
  friend bool operator<=(const Size& a, const Size& b) { return b >= a; }
  friend bool operator<(const Size& a, const Size& b) { return !(a >= b); }
  friend bool operator>(const Size& a, const Size& b) { return b < a; }

  // Internal.
  explicit Size(std::shared_ptr<const detail::Expression> expression);
  const std::shared_ptr<const detail::Expression>& expression() const { return expression_; }

 private:
  std::int64_t constant_ = 0;
  std::shared_ptr<const detail::Expression> expression_;
};

/// Like `==` and `>=`, but these return nothing if the answer depends on data.
std::optional<bool> is_equal(const Size& a, const Size& b);
std::optional<bool> is_at_least(const Size& a, const Size& b);

/// True if the two are equal whatever the inputs are. It adds no guard.
bool same_size(const Size& a, const Size& b);

std::string to_string(const Size& size);

}  // namespace tenon
