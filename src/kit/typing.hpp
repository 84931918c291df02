#pragma once

/// The element types that an operator is tried on.

#include <tenon/kit/sample.hpp>
#include <tenon/op/op.hpp>

namespace tenon::detail::kit {

inline bool is_continuous(DType dtype) { return is_float(dtype) || is_complex(dtype); }

/// A dtype for each type variable of a signature, and for each input port without one.
class Typing {
 public:
  /// Returns every typing that the signature allows, with those in single precision first.
  static std::vector<Typing> all(const Signature& sig);

  DType input(int i) const;
  /// Returns how many variables and ports have this dtype.
  std::ptrdiff_t count(DType dtype) const { return std::ranges::count(slots_, dtype); }
  /// Returns `op` with this typing's choices for the variables that no input fixes.
  Op applied(const Op& op) const;
  /// True if the values that the sample gives can be used with these types.
  bool suits(const Sample& sample) const;
  /// Returns this typing with each real or complex type in double precision, where that is allowed.
  Typing widened() const;
  /// Like `widened`, but also replaces any other type by f64 where that is allowed.
  Typing as_f64() const;

  friend bool operator==(const Typing&, const Typing&) = default;

 private:
  explicit Typing(const Signature& sig) : sig_(&sig) {}

  DTypeSet allowed(int slot) const;
  Typing mapped(DType (*map)(DType)) const;

  const Signature* sig_;
  /// The dtypes of the type variables, and then those of the input ports.
  std::vector<DType> slots_;
};

}  // namespace tenon::detail::kit
