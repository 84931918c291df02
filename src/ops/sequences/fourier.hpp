#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// The discrete Fourier transform of each column of a c128 matrix. The inverse is not scaled.
AnyValue fourier_columns(const AnyValue& x, bool inverse);

}  // namespace tenon::detail
