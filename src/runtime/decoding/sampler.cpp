#include "runtime/decoding/sampler.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::detail {

Sampler::Sampler(const Sampling& settings) : settings_(settings), random_(settings.seed) {
  require(settings.temperature >= 0 && std::isfinite(settings.temperature),
          "the temperature cannot be ", settings.temperature);
  require(settings.top_k >= 0, "top_k cannot be ", settings.top_k);
  require(settings.top_p > 0 && settings.top_p <= 1, "top_p must be above 0 and at most 1, got ",
          settings.top_p);
}

std::int64_t Sampler::choose(std::span<const float> logits) {
  std::int64_t best = 0;
  float peak = -HUGE_VALF;
  for (std::int64_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= peak) continue;
    require(!std::isnan(logits[token]), "the model gave token ", token, " a logit of NaN");
    best = token;
    peak = logits[token];
  }
  require(peak > -HUGE_VALF, "the model gave no token a chance");
  if (settings_.temperature == 0 || std::isinf(peak)) return best;

  candidates_.resize(logits.size());
  for (std::int64_t token = 0; token < std::ssize(logits); ++token) {
    candidates_[token] = {std::exp((double{logits[token]} - peak) / settings_.temperature), token};
  }
  std::span<Candidate> kept = candidates_;
  if (settings_.top_k > 0) kept = kept.first(std::min<std::size_t>(settings_.top_k, kept.size()));
  if (kept.size() < candidates_.size() || settings_.top_p < 1) {
    const auto rank = [](const Candidate& each) { return std::pair(-each.weight, each.token); };
    std::ranges::partial_sort(candidates_, candidates_.begin() + std::ssize(kept), {}, rank);
  }

  // How many of the first candidates it takes for their weights to reach `goal`, and their sum.
  const auto reach = [&](double goal) {
    std::size_t count = 0;
    double total = 0;
    do {
      total += kept[count++].weight;
    } while (count < kept.size() && total < goal);
    return std::pair(count, total);
  };
  const double total = reach(settings_.top_p * reach(HUGE_VAL).second).second;
  // Above 0 and at most 1, so that a token of no weight is never drawn. The standard library's
  // distributions differ between platforms.
  const double draw = static_cast<double>((random_() >> 11U) + 1) * 0x1p-53;
  return kept[reach(draw * total).first - 1].token;
}

}  // namespace tenon::detail
