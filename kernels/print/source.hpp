#pragma once

/// Prints scalar arithmetic as C++, in a vocabulary that each target defines: a GPU in
/// `cuda/headers/scalars.cuh`, and code that is printed ahead of time in `ahead/headers`. Only
/// numbers and names of Tenon's own go into it, and never a name from a model.

#include <span>
#include <string>

#include <tenon/core/error.hpp>

#include "engine/formula.hpp"

namespace tenon::detail::kernels::print {

/// Source text that is indented by its braces.
class Source {
 public:
  template <class... Parts>
  void line(const Parts&... parts) {
    add(concat(parts...));
  }
  /// Adds the other's lines, without the pragmas that only a GPU's compiler knows.
  void include(const Source& other);
  const std::string& text() const { return text_; }

 private:
  void add(const std::string& line);

  std::string text_;
  std::size_t depth_ = 0;
};

/// As in `op::add(a, b)`.
std::string applied(Primitive primitive, std::span<const std::string> arguments);
/// Converts to `through`, and then to `lane`.
std::string converted(const std::string& value, DType through, DType lane);
/// `bits` is an expression for the bytes of the number.
std::string literal_from(const std::string& bits, DType lane);

/// Declares `v0`, `v1`, ... for those instructions of a formula that its results need. `leaf(i)`
/// gives the value of instruction `i`, which is a load or a literal, in its lane.
void print_formula(Source& source, const Formula& formula,
                   const std::function<std::string(int)>& leaf);

}  // namespace tenon::detail::kernels::print
