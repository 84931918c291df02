#pragma once

// The measurement equation of radio interferometry: what pairs of antennas see of point sources.

#include <numbers>

#include <tenon/tenon.hpp>

namespace sky {

using namespace tenon;

// Gp (sum over sources of phase times brightness) Gq^H, and its distance from the data. This is its
// whole definition: vector code, threads, CUDA and gradients all follow from `element`.
struct MeasurementEquation {
  static constexpr auto sig =
      signature({.name = "MeasurementEquation",
                 .types = {"FT: {f32, f64}", "CT: complex", "W: {f32, f64}"},
                 .inputs = {"lm: FT[s, 2]", "stokes: FT[s, 4]", "gains: CT[t, a, f, 2, 2]",
                            "uvw: FT[t, b, 3]", "frequency: FT[f]", "p: i32[t, b]", "q: i32[t, b]",
                            "data: CT[t, b, f, 2, 2]", "weights: W[t, b, f, 2, 2]",
                            "flags: bool[t, b, f, 2, 2]"},
                 .outputs = {"chi2: W[t, b, f]", "visibilities: CT[t, b, f, 2, 2]"}});

  auto element(auto index, auto lm, auto stokes, auto gains, auto uvw, auto frequency, auto p,
               auto q, auto data, auto weights, auto flags) const {
    constexpr double light_speed = 299792458;
    const auto [t, b, f] = index;
    const auto iquv = math::sum(lm.extent(0), [&](auto s) {
      const auto offset = math::dot(lm.row(s), lm.row(s));
      // This is sqrt(1 - l^2 - m^2) - 1, without the cancellation.
      const auto depth = -offset / (1 + math::sqrt(1 - offset));
      const auto path = uvw(t, b, 0) * lm(s, 0) + uvw(t, b, 1) * lm(s, 1) + uvw(t, b, 2) * depth;
      const auto wavenumber = -2 * std::numbers::pi / light_speed * frequency(f);
      return math::exp(math::complex(0, wavenumber * path)) * stokes.row(s);
    });
    const auto iv = math::complex(-math::imag(iquv(3)), math::real(iquv(3)));
    const auto model = math::array(2, 2, [&](auto i, auto j) {
      const auto left = gains.row(t, p(t, b), f, i);
      const auto right = gains.row(t, q(t, b), f, j);
      return (left(0) * (iquv(0) + iquv(1)) + left(1) * (iquv(2) - iv)) * math::conj(right(0)) +
             (left(0) * (iquv(2) + iv) + left(1) * (iquv(0) - iquv(1))) * math::conj(right(1));
    });
    const auto squares = math::array(2, 2, [&](auto i, auto j) {
      // Flagged data may be NaN, so they go before anything is multiplied by them.
      const auto miss = math::where(flags(t, b, f, i, j), 0, model(i, j) - data(t, b, f, i, j));
      return weights(t, b, f, i, j) * math::real(miss * math::conj(miss));
    });
    return std::tuple{math::sum(squares), model};
  }
};

// All that the equation takes, as tensors or as values of a graph.
template <class T>
struct Observation {
  T lm;         // [source, 2]
  T stokes;     // [source, 4]: I, Q, U and V
  T gains;      // [time, antenna, channel, 2, 2]
  T uvw;        // [time, baseline, 3], in metres
  T frequency;  // [channel], in hertz
  T p;          // [time, baseline]: the first antenna
  T q;          // and the second
  T data;       // [time, baseline, channel, 2, 2]
  T weights;    // likewise
  T flags;      // likewise: true where the data are to be ignored

  std::vector<T> all() const {
    return {lm, stokes, gains, uvw, frequency, p, q, data, weights, flags};
  }
};

// An input for each tensor, in the order of `all`.
inline Observation<AnyValue> inputs_for(Graph& g, const Observation<Tensor>& o) {
  return {g.input("lm", o.lm.type()),
          g.input("stokes", o.stokes.type()),
          g.input("gains", o.gains.type()),
          g.input("uvw", o.uvw.type()),
          g.input("frequency", o.frequency.type()),
          g.input("p", o.p.type()),
          g.input("q", o.q.type()),
          g.input("data", o.data.type()),
          g.input("weights", o.weights.type()),
          g.input("flags", o.flags.type())};
}

inline std::vector<AnyValue> measure(const Observation<AnyValue>& o) {
  return o.lm.graph().values(o.lm.graph().add_node(MeasurementEquation{}, o.all()));
}

inline AnyValue chi_squared(const Observation<AnyValue>& o) {
  return o.lm.graph().add(ops::ReduceSum{.keep_dims = false}, measure(o)[0]);
}

struct Sizes {
  std::int64_t sources = 10;
  std::int64_t times = 5;
  std::int64_t antennas = 16;
  std::int64_t channels = 16;

  std::int64_t baselines() const { return antennas * (antennas - 1) / 2; }
};

// A random sky and array, in double precision, with the data that it gives without noise.
inline Observation<Tensor> simulate(const Sizes& n) {
  const Ints visible{n.times, n.baselines(), n.channels, 2, 2};
  Observation<Tensor> o{
      .lm = Tensor::random(DType::f64, {n.sources, 2}, 1, 0.01),
      .stokes = Tensor::random(DType::f64, {n.sources, 4}, 2, 0.2),
      .gains = Tensor::random(DType::c128, {n.times, n.antennas, n.channels, 2, 2}, 3, 0.05),
      .uvw = Tensor(DType::f64, {n.times, n.baselines(), 3}),
      .frequency = Tensor(DType::f64, {n.channels}),
      .p = Tensor(DType::i32, {n.times, n.baselines()}),
      .q = Tensor(DType::i32, {n.times, n.baselines()}),
      .data = Tensor::uninitialised(DType::c128, visible),
      .weights = Tensor::full(DType::f64, visible, 1),
      .flags = Tensor(DType::boolean, visible)};
  for (std::int64_t s = 0; s < n.sources; ++s) o.stokes.values<double>()[4 * s] += 2;
  for (std::int64_t k = 0; k < o.gains.size(); ++k)
    o.gains.values<c128>()[k] += k % 4 % 3 == 0 ? 1 : 0;
  for (std::int64_t k = 0; k < o.flags.size(); k += 37) o.flags.values<bool>()[k] = true;
  for (std::int64_t f = 0; f < n.channels; ++f) {
    o.frequency.values<double>()[f] =
        1.3e9 + 0.2e9 * double(f) / double(std::max<std::int64_t>(n.channels - 1, 1));
  }
  const auto places =
      Tensor::random(DType::f64, {n.times, n.antennas, 3}, 4, 1000).to_vector<double>();
  for (std::int64_t t = 0, row = 0; t < n.times; ++t) {
    for (int p = 0; p < n.antennas; ++p) {
      for (int q = p + 1; q < n.antennas; ++q, ++row) {
        o.p.values<std::int32_t>()[row] = p;
        o.q.values<std::int32_t>()[row] = q;
        for (int axis = 0; axis < 3; ++axis) {
          const auto place = [&](int antenna) {
            return places[(t * n.antennas + antenna) * 3 + axis];
          };
          o.uvw.values<double>()[3 * row + axis] = place(p) - place(q);
        }
      }
    }
  }

  Observation<Tensor> unobserved = o;
  unobserved.data = Tensor(DType::c128, {});
  Graph g;
  Observation<AnyValue> inputs = inputs_for(g, unobserved);
  inputs.data = g.add(ops::Expand{visible}, inputs.data);
  g.output("data", measure(inputs)[1]);
  Context(compile(g)).run(unobserved.all(), {&o.data, 1});
  return o;
}

// The same observation, with positions in FT and visibilities in CT.
template <class FT, class CT>
Observation<Tensor> converted(Observation<Tensor> o) {
  for (Tensor* real : {&o.lm, &o.stokes, &o.uvw, &o.frequency}) *real = real->cast(dtype_of<FT>);
  for (Tensor* complex : {&o.gains, &o.data}) *complex = complex->cast(dtype_of<CT>);
  o.weights = o.weights.cast(dtype_of<typename CT::value_type>);
  return o;
}

}  // namespace sky
