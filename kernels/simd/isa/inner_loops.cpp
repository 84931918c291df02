/// Compiled once for each instruction set. The build names the set's own namespace in TENON_ISA,
/// its table in TENON_LOOPS, and renames xsimd's namespace, so that no two sets share a symbol.

#include "simd/isa/map.hpp"
#include "simd/isa/product.hpp"
#include "simd/isa/reduce.hpp"
#include "simd/isa/window.hpp"

namespace tenon::detail::kernels::simd {

constinit const InnerLoops TENON_LOOPS{
    .width = TENON_ISA::width,
    .panel_vectors = TENON_ISA::panel_vectors,
    .map_f32 = TENON_ISA::block_loop<float>,
    .map_f64 = TENON_ISA::block_loop<double>,
    .multiply = TENON_ISA::multiply,
    .depthwise = TENON_ISA::filter<TENON_ISA::Filter::weighted>,
    .max_pool = TENON_ISA::filter<TENON_ISA::Filter::max>,
    .mean_pool = TENON_ISA::filter<TENON_ISA::Filter::mean>,
    .reduce = TENON_ISA::reduce,
};

}  // namespace tenon::detail::kernels::simd
