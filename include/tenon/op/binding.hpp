#pragma once

#include <array>

#include <tenon/op/signature.hpp>

namespace tenon::detail {

/// Assigns a signature's type variables from the types that its ports get. The compiler runs this
/// for typed values, and inference for the rest.
class TypeBinding {
 public:
  enum class Fault : std::uint8_t { none, not_allowed, inconsistent, unchosen, surplus_choice };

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

  constexpr std::optional<DType> type(const Port& port) const {
    if (port.variable >= 0 && bound_[port.variable]) return bound_[port.variable];
    return port.allowed.only();
  }
  /// The first fault met.
  constexpr Fault fault() const { return fault_; }

 private:
  std::array<std::optional<DType>, Signature::max_types> bound_{};
  Fault fault_ = Fault::none;
};

}  // namespace tenon::detail
