/// Compiled once for each instruction set. The build names the set's own namespace in TENON_ISA,
/// its tables in TENON_LOOPS and TENON_POOLING, and renames xsimd's namespace, so that no two sets
/// share a symbol.

#include "cpu/avx2_product.hpp"
#include "cpu/isa/activations.hpp"
#include "cpu/isa/attention.hpp"
#include "cpu/isa/bytes.hpp"
#include "cpu/isa/map.hpp"
#include "cpu/isa/move.hpp"
#include "cpu/isa/normalise.hpp"
#include "cpu/isa/one_filter.hpp"
#include "cpu/isa/product.hpp"
#include "cpu/isa/reduce.hpp"
#include "cpu/isa/stencil.hpp"
#include "cpu/isa/window.hpp"
#include "cpu/isa/winograd.hpp"
#include "cpu/pooling_loops.hpp"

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

constexpr InnerLoops one_filter_loops = [] {
  InnerLoops own{};
  own.panel_vectors = own.f32.width = 1;
  own.f32.multiply = multiply_column;
  return own;
}();

constexpr InnerLoops loops{
    .panel_vectors = panel_vectors,
    .f32 = real_loops<float>,
    .f64 = real_loops<double>,
    .sum_widely = reduce_with<Primitive::add, float, double>,
    .activations = {activation_loop<Activation::sigmoid>, activation_loop<Activation::silu>,
                    activation_loop<Activation::gelu>, activation_loop<Activation::gelu_tanh>},
    .bytes = TENON_OPTIONAL({widen_bytes<false>, widen_bytes<true>, narrow_to_bytes}),
    .softmax = softmax,
    .normalise = normalise,
    .winograd = {transform_input, all_reach, transform_filters, pair_tiles, multiply_taps,
                 transform_output, register_count == 32 ? 32'768 : 65'536},
    .stencils = TENON_OPTIONAL({{stencil<3, 1>, stencil<3, 2>}, {stencil<5, 1>, stencil<5, 2>}}),
    .depthwise = filter<Filter::weighted>,
    .one_filter = &one_filter_loops};

constexpr PoolingLoops pooling{filter<Filter::max>, filter<Filter::mean>, unpool<Filter::max>,
                               unpool<Filter::mean>};

constinit const InPlaceLoops in_place_loops{score_keys, mix_values};

}  // namespace TENON_ISA

constinit const InnerLoops TENON_LOOPS = TENON_ISA::loops;
constinit const PoolingLoops TENON_POOLING = TENON_ISA::pooling;

#if defined(__AVX2__) && !defined(__AVX512F__)
constinit const InnerLoops avx2_product = [] {
  InnerLoops own{};
  own.panel_vectors = avx2::loops.panel_vectors;
  own.f32 = avx2::loops.f32;
  own.f32.map = {};
  own.f32.reduce = nullptr;
  return own;
}();
#endif

}  // namespace tenon::detail::kernels::simd
