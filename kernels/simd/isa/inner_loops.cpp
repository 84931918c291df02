/// Compiled once for each instruction set. The build names the set's own namespace in TENON_ISA,
/// its table in TENON_LOOPS, and renames xsimd's namespace, so that no two sets share a symbol.

#include "simd/isa/curves.hpp"
#include "simd/isa/map.hpp"
#include "simd/isa/move.hpp"
#include "simd/isa/normalise.hpp"
#include "simd/isa/product.hpp"
#include "simd/isa/reduce.hpp"
#include "simd/isa/stencil.hpp"
#include "simd/isa/window.hpp"
#include "simd/isa/winograd.hpp"

namespace tenon::detail::kernels::simd {

namespace TENON_ISA {

/// Few processors lack AVX2, so their set does without the loops that are optional.
#if defined(__SSE2__) && !defined(__FMA__)
#define TENON_OPTIONAL(...) \
  {                         \
  }
#else
#define TENON_OPTIONAL(...) __VA_ARGS__
#endif

template <class T>
constexpr RealLoops<T> real_loops{
    .width = width_of<T>,
    .map = {block_loop<T>, move<T>, interleave<T>, TENON_OPTIONAL(linked<T>)},
    .multiply = multiply<T>,
    .reduce = reduce<T>};

constexpr InnerLoops loops{
    .panel_vectors = panel_vectors,
    .f32 = real_loops<float>,
    .f64 = real_loops<double>,
    .curves = {curve_loop<Curve::sigmoid>, curve_loop<Curve::silu>, curve_loop<Curve::gelu>,
               curve_loop<Curve::gelu_tanh>},
    .softmax = softmax,
    .normalise = normalise,
    .winograd = {transform_input, transform_filters, pair_tiles, multiply_taps, transform_output,
                 register_count == 32 ? 32'768 : 65'536},
    .stencils = TENON_OPTIONAL({{stencil<3, 1>, stencil<3, 2>}, {stencil<5, 1>, stencil<5, 2>}}),
    .depthwise = filter<Filter::weighted>,
    .max_pool = filter<Filter::max>,
    .mean_pool = filter<Filter::mean>,
    .max_unpool = unpool<Filter::max>,
    .mean_unpool = unpool<Filter::mean>};

}  // namespace TENON_ISA

constinit const InnerLoops TENON_LOOPS = TENON_ISA::loops;

}  // namespace tenon::detail::kernels::simd
