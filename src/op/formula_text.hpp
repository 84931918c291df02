#pragma once

/// A traced expression as text: statements such as `t0 = mul x0 2.5; t1 = sin t0; y = t1`.
///
/// A statement names a primitive, or a dtype to cast to, and its arguments: numbers, earlier
/// statements, and inputs (`x0`, or `x0i` for an imaginary part). The last gives the result, in two
/// parts if it is complex.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <tenon/op/traced.hpp>

namespace tenon::detail {

struct FormulaText {
  std::string code;
  /// The traced inputs that the code calls x0, x1 and so on. Those that it never reads are left
  /// out.
  std::vector<int> inputs;
};

/// These know the primitives from `neg` on.
std::string_view name_of(Primitive primitive);
std::optional<Primitive> find_primitive(std::string_view name);

FormulaText write_formula(const Traced& result);
Traced read_formula(const std::string& code, const std::function<Traced(int)>& input);

}  // namespace tenon::detail
