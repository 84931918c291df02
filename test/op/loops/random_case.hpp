#pragma once

/// The two evaluations of a random body, and a graph that runs it.

#include <numeric>
#include <sstream>

#include "op/loops/random_body.hpp"
#include "support/support.hpp"

namespace tenon::test::bodies {

using detail::Boundary;
using Kind = Expression::Kind;

/// The length of the small array that a `vector_scan` carries.
inline constexpr int carried = 6;

struct PlainWorld {
  using Real = double;
  using Integer = std::int64_t;

  const Tensors& inputs;
  Integer n;
  Integer m;
  /// The count of each loop that is open.
  mutable std::vector<Integer> counts{n, m};

  static std::optional<Integer> resolve(Boundary boundary, Integer i, Integer size) {
    if (i >= 0 && i < size) return i;
    if (boundary == Boundary::zero) return std::nullopt;
    if (boundary == Boundary::clamp || size == 1) return i < 0 ? 0 : size - 1;
    if (boundary == Boundary::reflect)
      return resolve(boundary, i < 0 ? -i : 2 * size - 2 - i, size);
    return resolve(boundary, i < 0 ? i + size : i - size, size);
  }

  std::optional<Integer> offset(const Access& access, Integer i, Integer j) const {
    const auto row = resolve(access.boundaries[0], i, access.tensor == 1 ? m : n);
    const auto column = resolve(access.boundaries[1], j, m);
    if (access.tensor != 0) return row;
    return row && column ? std::optional(*row * m + *column) : std::nullopt;
  }

  Real read(const Access& access, Integer i, Integer j) const {
    const std::optional<Integer> at = offset(access, i, j);
    return at ? inputs[access.tensor].values<double>()[*at] : 0;
  }
  Integer look_up(Integer i) const { return inputs[3].values<std::int32_t>()[(i % m + m) % m]; }
  static Real real(Integer i) { return static_cast<double>(i); }

  Real reduce(Kind kind, Integer begin, Integer end, const auto& f) const {
    std::vector<double> terms;
    counts.push_back(end);
    for (Integer k = begin; k < end; ++k) terms.push_back(f(k));
    counts.pop_back();
    if (kind == Kind::minimum) return std::ranges::min(terms);
    if (kind == Kind::maximum) return std::ranges::max(terms);
    if (kind == Kind::at_argmax)
      return read({1, {Boundary::wrap}}, begin + (std::ranges::max_element(terms) - terms.begin()),
                  0);
    double total = kind == Kind::product ? 1 : 0;
    for (const double term : terms)
      total = kind == Kind::product
                  ? total * term
                  : total + (kind == Kind::sum ? term : std::exp(term - std::ranges::max(terms)));
    return kind == Kind::log_sum_exp ? std::log(total) + std::ranges::max(terms) : total;
  }

  Real scan(Kind kind, Integer t, int axis, double h, const auto& input) const {
    if (kind == Kind::scan_backwards) {
      for (Integer s = counts[axis] - 1; s >= t; --s) h = h / 2 + input(s, h);
    } else if (kind == Kind::scan) {
      for (Integer s = 0; s <= t; ++s) h = h / 2 + input(s, h);
    } else {
      std::array<double, carried> v{};
      for (Integer s = 0; s <= t; ++s) {
        const std::array before = v;
        const double pushed = input(s, h) + std::accumulate(v.begin(), v.end(), 0.0) / 32;
        for (int k = 0; k < carried; ++k) v[k] = before[(k + 1) % carried] / 2 + pushed * (k - 2);
        h = before[1] / 4;
      }
      h += v[0];
    }
    return h;
  }
};

struct TracedWorld {
  using Real = math::Scalar;
  using Integer = math::Scalar;

  std::array<detail::TracedInput, 4> inputs;
  Integer n = inputs[0].extent(0);
  Integer m = inputs[0].extent(1);

  template <class Port>
  static Port with(Port port, const Access& access) {
    for (int axis = 0; axis < (access.tensor == 0 ? 2 : 1); ++axis) {
      port = std::array{port,
                        port,
                        port.zero_padded(axis),
                        port.clamped(axis),
                        port.wrapped(axis),
                        port.reflected(axis)}[static_cast<int>(access.boundaries[axis])];
    }
    return port;
  }

  Real read(const Access& access, const Integer& i, const Integer& j) const {
    const auto x = with(inputs[access.tensor], access);
    return access.tensor == 0 ? x(i, j) : x(i);
  }
  Integer look_up(const Integer& i) const { return inputs[3].wrapped()(i); }
  static Real real(const Integer& i) { return 1.0 * i; }

  Real reduce(Kind kind, const Integer& begin, const Integer& end, const auto& term) const {
    const auto f = [&](const Integer& k) { return term(k).cast(DType::f64); };
    switch (kind) {
      case Kind::sum: return math::sum({begin, end}, f);
      case Kind::minimum: return math::min_over({begin, end}, f);
      case Kind::maximum: return math::max_over({begin, end}, f);
      case Kind::log_sum_exp: return math::log_sum_exp({begin, end}, f);
      case Kind::product: return math::product({begin, end}, f);
      default: return inputs[1].wrapped()(math::argmax({begin, end}, f));
    }
  }

  static Real scan(Kind kind, const Integer& t, int /*axis*/, double initial, const auto& input) {
    const auto step = [&](auto h) { return h / 2 + input(t, h); };
    if (kind == Kind::scan) return math::scan(t, initial, step);
    if (kind == Kind::scan_backwards) return math::scan_backwards(t, initial, step);
    const auto [last, vector] =
        math::scan(t, std::tuple{initial, 0.0 * math::zeros(carried)}, [&](auto carry) {
          const auto h = std::get<0>(carry);
          const auto v = std::get<1>(carry);
          const auto pushed = input(t, h) + math::sum(v) / 32;
          return std::tuple{v(1) / 4, math::array(carried, [&](auto k) {
                              return v((k + 1) % carried) / 2 + pushed * real(k - 2);
                            })};
        });
    return last + vector(0);
  }
};

struct RandomElements {
  static constexpr auto sig =
      signature({.name = "RandomElements",
                 .inputs = {"a: f64[n, m]", "b: f64[m]", "c: f64[n]", "k: i32[m]"},
                 .outputs = {"y: f64[n, m]", "z: f64[n, m]"}});
  int seed = 0;
  static constexpr auto attrs = fields(field("seed", &RandomElements::seed));

  auto element(auto index, auto a, auto b, auto c, auto k) const {
    const Body body = BodyGenerator(seed).generate();
    const TracedWorld world{{a, b, c, k}};
    Evaluator evaluate(world, index[0], index[1]);
    return std::tuple{evaluate(body.values[0]), evaluate(body.values[1])};
  }
};

struct RandomAdditions {
  static constexpr auto sig =
      signature({.name = "RandomAdditions",
                 .inputs = {"a: f64[n, m]", "b: f64[m]", "c: f64[n]", "k: i32[m]"},
                 .outputs = {"y: f64[n, m]", "z: f64[m]"}});
  int seed = 0;
  static constexpr auto attrs = fields(field("seed", &RandomAdditions::seed));

  void scatter(auto a, auto b, auto c, auto k, auto y, auto z) const {
    const Body body = BodyGenerator(seed).generate();
    const TracedWorld world{{a, b, c, k}};
    math::for_each(world.n, [&](auto i) {
      math::for_each(world.m, [&](auto j) {
        Evaluator evaluate(world, i, j);
        for (std::size_t s = 0; s < body.places.size(); ++s) {
          const Access& place = body.places[s];
          const auto output = TracedWorld::with(place.tensor == 0 ? y : z, place);
          if (place.tensor == 0) {
            output(evaluate.position(place, 0), evaluate.position(place, 1)) +=
                evaluate(body.values[s]);
          } else {
            output(evaluate.position(place, 0)) += evaluate(body.values[s]);
          }
        }
      });
    });
  }
};

inline Tensors plain_results(const Body& body, const Tensors& inputs, bool scatters) {
  const PlainWorld world{inputs, body.n, body.m};
  Tensors results{Tensor(DType::f64, {body.n, body.m}),
                  Tensor(DType::f64, scatters ? Ints{body.m} : Ints{body.n, body.m})};
  for (std::int64_t element = 0; element < body.n * body.m; ++element) {
    Evaluator evaluate(world, element / body.m, element % body.m);
    for (std::size_t s = 0; s < (scatters ? body.places.size() : 2); ++s) {
      const Access& place = body.places[s];
      const auto at =
          scatters ? world.offset(place, evaluate.position(place, 0), evaluate.position(place, 1))
                   : element;
      if (at)
        results[scatters ? place.tensor : s].values<double>()[*at] += evaluate(body.values[s]);
    }
  }
  return results;
}

struct RandomCase {
  explicit RandomCase(int number)
      : seed(number),
        body(BodyGenerator(seed).generate()),
        inputs{Tensor::random(DType::f64, {body.n, body.m}, seed),
               Tensor::random(DType::f64, {body.m}, seed + 1),
               Tensor::random(DType::f64, {body.n}, seed + 2), Tensor(DType::i32, {body.m})} {
    for (std::int64_t j = 0; j < body.m; ++j)
      inputs[3].values<std::int32_t>()[j] = static_cast<int>((j * 5 + seed) % 9 - 2);
  }

  bool scatters() const { return seed % 3 == 0; }
  Tensors expected() const { return plain_results(body, inputs, scatters()); }
  Graph graph(const Dim& n, const Dim& m) const {
    Graph g;
    const NodeId id = g.add_node(scatters() ? Op(RandomAdditions{seed}) : Op(RandomElements{seed}),
                                 {g.input<double>("a", {n, m}), g.input<double>("b", {m}),
                                  g.input<double>("c", {n}), g.input<std::int32_t>("k", {m})});
    for (const AnyValue& output : g.values(id)) g.output("", output);
    return g;
  }

  int seed;
  Body body;
  Tensors inputs;
};

/// For the seeds below `last`, or those of `TENON_BODIES="FIRST LAST"`.
inline void check_seeds(int last, void (*check)(const RandomCase&)) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  const char* more = std::getenv("TENON_BODIES");
  int first = 0;
  if (more != nullptr) std::istringstream(more) >> first >> last;
  for (int seed = first; seed < last; ++seed) {
    INFO("seed ", seed);
    CHECK_NOTHROW(check(RandomCase(seed)));
  }
}

}  // namespace tenon::test::bodies
