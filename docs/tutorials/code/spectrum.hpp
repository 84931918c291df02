#pragma once

#include "peak.hpp"

struct Spectrum {
  static constexpr auto sig = tenon::signature(
      {.name = "Spectrum",
       .types = {"T: {f32, f64}"},
       .inputs = {"x: T[n]", "centre: T[..., k]", "width: T[..., k]", "height: T[..., k]"},
       .outputs = {"y: T[..., n]"}});

  auto element(auto index, auto x, auto centre, auto width, auto height) const {
    const auto [i] = index;
    return tenon::math::sum(centre.extent(0),
                            [&](auto j) { return height(j) * Peak{}(x(i), centre(j), width(j)); });
  }
};
