/// Linear attention in one pass over the state for each step. The pass that updates the state and
/// answers the query also decays it for the next step, and finds what it recalls of the next key.

#include "cpu/isa/vector.hpp"
#include "cpu/linear_attention/loops.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {
namespace {

constexpr std::int64_t lanes = width_of<float>;

template <class T>
TENON_INLINE T* at_step(const StepsOfHead<T>& sequence, std::int64_t step) {
  return sequence.first + step * sequence.stride;
}

/// `Count` vectors of each row of a strip. Only a single vector may be partly filled.
template <int Count>
class Columns {
 public:
  Columns(const StateStrip& strip, std::int64_t first) : strip_(strip), first_(first) {}

  TENON_INLINE void run() {
    start();
    for (std::int64_t step = 0; step < strip_.steps; ++step) {
      if (step + 2 < strip_.steps) prefetch_step(step + 2);
      take_value(step);
      for (std::int64_t query = 1; query < strip_.query_count; ++query)
        answer(step, query, [](std::int64_t /*row*/, int /*v*/, Floats /*state*/) TENON_LAMBDA {});
      if (step + 1 < strip_.steps) {
        answer(step, 0, passing_to(step + 1));
      } else {
        answer(step, 0, [&](std::int64_t row, int v, Floats state) TENON_LAMBDA {
          write(strip_.state + row * strip_.pitch, v, state);
        });
      }
    }
  }

 private:
  template <class F>
  TENON_INLINE static void each_vector(const F& f) {
    TENON_UNROLL
    for (int v = 0; v < Count; ++v) f(v);
  }
  TENON_INLINE std::int64_t filled() const { return Count > 1 ? lanes : strip_.columns - first_; }
  TENON_INLINE Floats read(const float* row, int v) const {
    return load(row + first_ + v * lanes, filled());
  }
  TENON_INLINE void write(float* row, int v, Floats x) const {
    store(row + first_ + v * lanes, x, filled());
  }
  TENON_INLINE float* kept(std::int64_t row, int v) const {
    return strip_.scratch + (row * Count + v) * lanes;
  }

  /// What takes each vector of the state that precedes `step`. It keeps it decayed, and sums what
  /// that recalls of the step's key.
  TENON_INLINE auto passing_to(std::int64_t step) {
    each_vector([&](int v) TENON_LAMBDA { recalled_[v] = Floats(0.0F); });
    const float* key = at_step(strip_.keys, step);
    const float* decay = at_step(strip_.decays, step);
    return [this, key, decay](std::int64_t row, int v, Floats state) TENON_LAMBDA {
      // The compiler cannot tell that the stores leave these alone.
      if (v == 0) {
        decay_ = Floats(decay[row * strip_.decay_pitch]);
        key_ = Floats(key[row]);
      }
      const Floats decayed = state * decay_;
      store(kept(row, v), decayed);
      recalled_[v] = multiply_add(key_, decayed, recalled_[v]);
    };
  }

  TENON_INLINE void start() {
    const auto pass_on = passing_to(0);
    for (std::int64_t row = 0; row < strip_.rows; ++row) {
      each_vector([&](int v) TENON_LAMBDA {
        pass_on(row, v,
                strip_.past != nullptr ? read(strip_.past + row * strip_.pitch, v) : Floats(0.0F));
      });
    }
  }

  TENON_INLINE void take_value(std::int64_t step) {
    each_vector([&](int v) TENON_LAMBDA {
      value_[v] = read(at_step(strip_.values, step), v);
      if (strip_.rates.first != nullptr)
        value_[v] = Floats(*at_step(strip_.rates, step)) * (value_[v] - recalled_[v]);
    });
  }

  /// Writes the output for one query, and hands each vector of the updated state to `take`.
  template <class Take>
  TENON_INLINE void answer(std::int64_t step, std::int64_t which, const Take& take) const {
    const float* key = at_step(strip_.keys, step);
    const float* query = at_step(strip_.queries, step) + which * strip_.rows;
    Floats sums[Count];
    each_vector([&](int v) TENON_LAMBDA { sums[v] = Floats(0.0F); });
    for (std::int64_t row = 0; row < strip_.rows; ++row) {
      const Floats of_key(key[row]);
      const Floats of_query(query[row]);
      each_vector([&](int v) TENON_LAMBDA {
        const Floats state = multiply_add(of_key, value_[v], load(kept(row, v)));
        sums[v] = multiply_add(of_query, state, sums[v]);
        take(row, v, state);
      });
    }
    float* y = at_step(strip_.y, step) + which * strip_.pitch;
    each_vector([&](int v) TENON_LAMBDA { write(y, v, sums[v]); });
  }

  /// The other heads lie between two steps, which is too far for the processor to see a pattern.
  TENON_INLINE void prefetch_step(std::int64_t step) const {
    const auto fetch = [](const float* from, std::int64_t count) TENON_LAMBDA {
      for (std::int64_t i = 0; i < count; i += line_bytes / 4) prefetch(address_of(from + i));
    };
    fetch(at_step(strip_.queries, step), strip_.query_count * strip_.rows);
    fetch(at_step(strip_.keys, step), strip_.rows);
    fetch(at_step(strip_.decays, step), strip_.decay_pitch * strip_.rows);
    fetch(at_step(strip_.values, step) + first_, Count * lanes);
    fetch(at_step(strip_.y, step) + first_, Count * lanes);
  }

  /// A copy, whose members can stay in registers.
  StateStrip strip_;
  std::int64_t first_;
  /// The next step's, for the row at hand.
  Floats decay_;
  Floats key_;
  Floats recalled_[Count];
  /// What the step's key is multiplied by.
  Floats value_[Count];
};

}  // namespace

void run_strip(const StateStrip& strip) {
  // Each vector takes three registers, and the rest are for a row's factors.
  constexpr int most = register_count / 8;
  std::int64_t first = 0;
  for (; first + most * lanes <= strip.columns; first += most * lanes)
    Columns<most>(strip, first).run();
  for (; first < strip.columns; first += lanes) Columns<1>(strip, first).run();
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
