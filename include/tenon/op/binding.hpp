#pragma once

#include <array>

#include <tenon/op/signature.hpp>

namespace tenon::detail {

/// Deduces a signature's type variables from the dtypes at its ports: given f32 for `x: T`, it
/// binds T to f32. The compiler runs it for typed values, and inference for all others.
class TypeBinding {
 public:
  enum class Fault : std::uint8_t { none, not_allowed, inconsistent, unchosen, surplus_choice };

  /// `chosen` has the caller's dtypes for the variables that no input fixes.
  constexpr TypeBinding(const Signature& sig, const List<DType, Signature::max_types>& chosen) {
    const auto free = sig.free_types();
    if (chosen.size() > free.size()) fault_ = Fault::surplus_choice;
    for (int i = 0; i < free.size(); ++i) {
      const TypeVariable& variable = sig.types[free[i]];
      const std::optional<DType> choice = i < chosen.size() ? chosen[i] : variable.fallback;
      bound_[free[i]] = choice;
      if (!choice) {
        fault_ = Fault::unchosen;
      } else if (!variable.allowed.contains(*choice)) {
        fault_ = Fault::not_allowed;
      }
    }
  }

  /// Notes the dtype at a port, if that is known.
  constexpr void bind(const Port& port, std::optional<DType> dtype) {
    if (!dtype || fault_ != Fault::none) return;
    if (!port.allowed.contains(*dtype)) {
      fault_ = Fault::not_allowed;
    } else if (type(port).value_or(*dtype) != *dtype) {
      fault_ = Fault::inconsistent;
    } else if (port.variable >= 0) {
      bound_[port.variable] = dtype;
    }
  }

  /// Returns the dtype that a port must have, if the ports seen so far settle it.
  constexpr std::optional<DType> type(const Port& port) const {
    if (port.variable >= 0 && bound_[port.variable]) return bound_[port.variable];
    return port.allowed.only();
  }
  /// Returns the first fault that was met.
  constexpr Fault fault() const { return fault_; }

 private:
  std::array<std::optional<DType>, Signature::max_types> bound_{};
  Fault fault_ = Fault::none;
};

}  // namespace tenon::detail
