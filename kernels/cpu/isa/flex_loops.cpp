/// The loops of attention with formulas. Like `inner_loops.cpp`, this is compiled once for each
/// instruction set.

#include "cpu/flex_attention/loops.hpp"
#include "cpu/isa/exponential.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {
namespace {

/// Calls `f(lane, each_key)` for each column of vectors. `each_key(g)` calls `g(at)` with the
/// position in the tile of each vector of that column.
template <class F>
TENON_INLINE void for_each_column(const LaneTile tile, const F& f) {
  for (std::int64_t lane = 0; lane < tile.pitch; lane += width_of<float>) {
    f(lane, [&](const auto& visit) TENON_LAMBDA {
      const std::int64_t end = tile.keys * tile.pitch;
#pragma GCC unroll 2
      for (std::int64_t at = lane; at < end; at += tile.pitch) visit(at);
    });
  }
}

/// Adds `term(at)` for each key to the totals. The sum of a tile starts from zero, for accuracy.
template <class Term>
TENON_INLINE void add_columns(const LaneTile tile, float* totals, const Term& term) {
  for_each_column(tile, [&](std::int64_t lane, const auto& each_key) TENON_LAMBDA {
    Floats sum(0.0F);
    each_key([&](std::int64_t at) TENON_LAMBDA { sum += term(lane, at); });
    store(totals + lane, load(totals + lane) + sum);
  });
}

void spread(const LaneTile& shared, const float* by_key) {
  const LaneTile tile = shared;
  for (std::int64_t key = 0; key < tile.keys; ++key) {
    const Floats number(by_key[key]);
    for (std::int64_t lane = 0; lane < tile.pitch; lane += width_of<float>) {
      store(tile.numbers + key * tile.pitch + lane, number);
    }
  }
}

void find_peaks(const LaneTile& tile, const float* seen, float* peaks) {
  float* scores = tile.numbers;
  for_each_column(tile, [&](std::int64_t lane, const auto& each_key) TENON_LAMBDA {
    if (seen != nullptr) {
      each_key([&](std::int64_t at) TENON_LAMBDA {
        const auto is_hidden = load(seen + at) == Floats(0.0F);
        store(scores + at, xsimd::select(is_hidden, Floats(-infinity<float>), load(scores + at)));
      });
    }
    Floats peak = load(peaks + lane);
    each_key([&](std::int64_t at) TENON_LAMBDA { peak = greater(load(scores + at), peak); });
    store(peaks + lane, peak);
  });
}

void exponentiate(const LaneTile& tile, const float* peaks, float* totals) {
  // A bias that grows with distance gives many weights near underflow, and their subnormal products
  // are slow. So those under 2^-100 of a row's greatest become 0.
  constexpr float negligible = -69.4F;
  float* scores = tile.numbers;
  add_columns(tile, totals, [&](std::int64_t lane, std::int64_t at) TENON_LAMBDA {
    const Floats x = load(scores + at) - load(peaks + lane);
    const Floats bound(negligible);
    const Floats power = xsimd::select(x < bound, Floats(0.0F), moderate_exp(greater(bound, x)));
    store(scores + at, power);
    return power;
  });
}

void chain(const LaneTile& tile, const float* gradient, float* totals) {
  float* slopes = tile.numbers;
  add_columns(tile, totals, [&](std::int64_t /*lane*/, std::int64_t at) TENON_LAMBDA {
    const Floats own = load(gradient + at);
    const Floats product = xsimd::select(own == Floats(0.0F), own, own * load(slopes + at));
    store(slopes + at, product);
    return product;
  });
}

void add_products(const LaneTile& tile, const float* gradient, float* totals) {
  const float* powers = tile.numbers;
  add_columns(tile, totals, [&](std::int64_t /*lane*/, std::int64_t at) TENON_LAMBDA {
    return load(powers + at) * load(gradient + at);
  });
}

void softmax_gradient(const LaneTile& tile, float* gradient, const float* factors,
                      const float* means) {
  float* powers = tile.numbers;
  for_each_column(tile, [&](std::int64_t lane, const auto& each_key) TENON_LAMBDA {
    const Floats factor = load(factors + lane);
    const Floats mean = load(means + lane);
    each_key([&](std::int64_t at) TENON_LAMBDA {
      const Floats weight = load(powers + at) * factor;
      store(powers + at, weight);
      store(gradient + at, weight * (load(gradient + at) - mean));
    });
  });
}

}  // namespace

constinit const FlexLoops flex_loops{spread, find_peaks,   exponentiate,
                                     chain,  add_products, softmax_gradient};

}  // namespace tenon::detail::kernels::simd::TENON_ISA
