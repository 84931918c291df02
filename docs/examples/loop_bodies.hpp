#pragma once

// Operators that sum, scan and scatter. None has a gradient written for it.

#include <tenon/tenon.hpp>

namespace example {

using namespace tenon;

struct Gravity {
  static constexpr auto sig = signature({.name = "Gravity",
                                         .types = {"T: {f32, f64}"},
                                         .inputs = {"x: T[n, 3]", "m: T[n]"},
                                         .outputs = {"energy: T[n]", "force: T[n, 3]"}});
  double softening = 0.01;
  static constexpr auto attrs = fields(field("softening", &Gravity::softening));

  auto element(auto index, auto x, auto m) const {
    const auto [i] = index;
    const auto [potential, field] = math::sum(x.extent(0), [&](auto j) {
      const auto d = x.row(j) - x.row(i);
      const auto nearness = math::rsqrt(softening + math::dot(d, d));
      const auto depth = math::where(i == j, 0, m(j) * nearness);
      return std::tuple{depth, depth * nearness * nearness * d};
    });
    return std::tuple{-m(i) * potential / 2, m(i) * field};
  }
};

struct GaussianProduct {
  static constexpr auto sig = signature({.name = "GaussianProduct",
                                         .types = {"T: {f32, f64}"},
                                         .inputs = {"x: T[n, d]", "z: T[m, d]", "w: T[m]"},
                                         .outputs = {"y: T[n]"}});

  auto element(auto index, auto x, auto z, auto w) const {
    const auto [i] = index;
    return math::sum(z.extent(0), [&](auto j) {
      const auto d = x.row(i) - z.row(j);
      return math::exp(-math::dot(d, d)) * w(j);
    });
  }
};

struct Leapfrog {
  static constexpr auto sig =
      signature({.name = "Leapfrog",
                 .types = {"T: {f32, f64}"},
                 .inputs = {"old: T[..., n, m]", "u: T[..., n, m]", "c: T[n, m]"},
                 .outputs = {"next: T[..., n, m]"}});

  auto element(auto index, auto old, auto field, auto c) const {
    const auto [i, j] = index;
    const auto u = field.zero_padded();
    const auto laplacian = u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1) - 4 * u(i, j);
    return 2 * u(i, j) - old(i, j) + c(i, j) * c(i, j) * laplacian;
  }
};

struct SelectiveScan {
  static constexpr auto sig =
      signature({.name = "SelectiveScan",
                 .types = {"T: {f32, f64}"},
                 .inputs = {"x: T[l, d]", "dt: T[l, d]", "a: T[d, n]", "b: T[l, n]", "c: T[l, n]"},
                 .outputs = {"y: T[l, d]"}});

  auto element(auto index, auto x, auto dt, auto a, auto b, auto c) const {
    const auto [t, d] = index;
    const auto state = math::scan(t, math::zeros(a.extent(1)), [&](auto h) {
      return math::exp(dt(t, d) * a.row(d)) * h + dt(t, d) * x(t, d) * b.row(t);
    });
    return math::dot(state, c.row(t));
  }
};

struct GatedDeltaRule {
  static constexpr auto sig =
      signature({.name = "GatedDeltaRule",
                 .types = {"T: {f32, f64}"},
                 .inputs = {"q: T[..., l, dk]", "k: T[..., l, dk]", "v: T[..., l, dv]",
                            "decay: T[..., l]", "rate: T[..., l]"},
                 .outputs = {"y: T[..., l, dv]"}});

  auto element(auto index, auto q, auto k, auto v, auto decay, auto rate) const {
    const auto [t, j] = index;
    // Column j of the matrix that maps keys to values.
    const auto memory = math::scan(t, math::zeros(k.extent(1)), [&](auto s) {
      const auto surprise = v(t, j) - decay(t) * math::dot(s, k.row(t));
      return decay(t) * s + rate(t) * surprise * k.row(t);
    });
    return math::dot(memory, q.row(t));
  }
};

// Cloud in cell: a particle's mass is shared among the four nearest points of a periodic grid.
struct Deposit {
  static constexpr auto sig = signature({.name = "Deposit",
                                         .types = {"T: {f32, f64}"},
                                         .inputs = {"x: T[n]", "y: T[n]", "mass: T[n]"},
                                         .outputs = {"density: T[side, side]"}});
  std::int64_t side = 256;
  static constexpr auto attrs = fields(field("side", &Deposit::side, {.min = 1}));

  void infer(Inference& types) const { types.refine_output(0, {side, side}); }

  void scatter(auto x, auto y, auto mass, auto density) const {
    math::for_each(mass.extent(0), [&](auto p) {
      const auto i = math::floor_index(x(p));
      const auto j = math::floor_index(y(p));
      const auto u = x(p) - math::floor(x(p));
      const auto v = y(p) - math::floor(y(p));
      for (const int di : {0, 1}) {
        for (const int dj : {0, 1})
          density.wrapped()(i + di, j + dj) +=
              mass(p) * (di == 1 ? u : 1 - u) * (dj == 1 ? v : 1 - v);
      }
    });
  }
};

}  // namespace example
