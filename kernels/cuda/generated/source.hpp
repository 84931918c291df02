#pragma once

/// Prints scalar arithmetic as C++, in the vocabulary of `headers/scalars.cuh`. Only numbers and
/// names of Tenon's own go into source, and never a name from a model.

#include <span>
#include <string>

#include <tenon/core/error.hpp>

#include "engine/formula.hpp"

namespace tenon::detail::kernels::cuda {

/// Source text that is indented by its braces.
class Source {
 public:
  template <class... Parts>
  void line(const Parts&... parts) {
    add(concat(parts...));
  }
  const std::string& text() const { return text_; }

 private:
  void add(const std::string& line);

  std::string text_;
  std::size_t depth_ = 0;
};

/// The text of a kernel whose parameters are of this type, and have a member function `run`.
inline std::string running(std::string_view type) {
  return concat("using Parameters = ", type,
                ";\n__device__ void run(const Parameters& p) { p.run(); }\n");
}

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

}  // namespace tenon::detail::kernels::cuda
