#pragma once

#include <optional>
#include <span>

#include <tenon/ops/attention.hpp>

namespace tenon::detail {

/// Adds a FlexAttention. Traced input 0 is the scaled product, and input `i` is `operands[i - 1]`.
/// Those that neither formula reads are not connected.
AnyValue add_flex_attention(const AnyValue& query, const AnyValue& key, const AnyValue& value,
                            const Traced& score, const std::optional<Traced>& mask,
                            std::span<const AnyValue> operands, float scale);

/// Attention composed around a FlexAttention, and so with a gradient that stores no scores. The
/// output `scores` is not filled in, so no gradient may reach it.
struct AttentionByFormulas : ops::Attention {
  void first_output_alone() const = delete;
  std::vector<AnyValue> compose(AnyValue query, AnyValue key, AnyValue value, AnyValue mask,
                                AnyValue past_keys, AnyValue past_values, AnyValue lengths,
                                AnyValue starts) const;
};

}  // namespace tenon::detail
