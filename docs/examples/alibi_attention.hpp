#pragma once

// Attention with formulas of its own. docs/attention.md quotes it.

#include <tenon/tenon.hpp>

namespace example {

using namespace tenon;

struct AlibiAttention {
  static constexpr auto sig = signature(
      {.name = "AlibiAttention",
       .types = {"T: {f32, f64}"},
       .inputs = {"q: T[b, h, m, d]", "k: T[b, h, n, d]", "v: T[b, h, n, e]", "slopes: T[h]"},
       .outputs = {"y: T[b, h, m, e]"}});
  float cap = 30;
  static constexpr auto attrs = fields(field("cap", &AlibiAttention::cap));

  AnyValue compose(AnyValue q, AnyValue k, AnyValue v, AnyValue slopes) const {
    const auto score = [&](auto s, auto at, auto slope) {
      return cap * math::tanh(s / cap) - slope(at.head) * (at.query - at.key);
    };
    const auto causal = [](auto at) { return at.key <= at.query; };
    return attend(q, k, v, {.score = {score, slopes}, .mask = causal});
  }
};

}  // namespace example
