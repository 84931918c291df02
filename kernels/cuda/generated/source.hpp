#pragma once

#include "print/source.hpp"

namespace tenon::detail::kernels::cuda {

using print::literal_from;
using print::print_formula;
using print::Source;

/// The text of a kernel whose parameters are of this type, and have a member function `run`.
inline std::string running(std::string_view type) {
  return concat("using Parameters = ", type,
                ";\n__device__ void run(const Parameters& p) { p.run(); }\n");
}

}  // namespace tenon::detail::kernels::cuda
