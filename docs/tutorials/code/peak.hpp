#pragma once

#include <tenon/tenon.hpp>

struct Peak {
  static constexpr auto sig = tenon::signature({.name = "Peak",
                                                .types = {"T: {f32, f64}"},
                                                .inputs = {"x: T", "centre: T", "width: T"},
                                                .outputs = {"y: T"}});

  auto operator()(auto x, auto centre, auto width) const {
    const auto z = (x - centre) / width;
    return tenon::math::exp(-z * z / 2);
  }
};
