#pragma once

#include <cstdint>

#include <tenon/core/primitive.hpp>

namespace tenon::detail::kernels {

/// `y[i] = evaluate(primitive, a[i], b[i], c[i])` in one lane. All three arguments are readable,
/// whatever the primitive's arity, and `y` may be exactly one of them.
using BlockLoop = void (*)(Primitive primitive, void* y, const void* a, const void* b,
                           const void* c, std::int64_t count);

/// `evaluate`, out of line, for code that is built for another instruction set.
float evaluate_exactly(Primitive primitive, float a, float b);
double evaluate_exactly(Primitive primitive, double a, double b);

/// The loops that the map interpreter runs, one for each lane.
struct BlockLoops {
  BlockLoop f32;
  BlockLoop f64;
  BlockLoop i64;
  BlockLoop u64;
};

}  // namespace tenon::detail::kernels
