#pragma once

#include <functional>
#include <optional>

#include <tenon/ops/attention.hpp>

namespace tenon::detail {

struct ScoreOperand {
  AnyValue value;
  /// See the attribute of this name.
  bool is_by_distance = false;
};

/// Adds a FlexAttention. Traced input 0 is the scaled product, and `operand_for` is asked once
/// for each other input that a formula reads.
AnyValue add_flex_attention(const AnyValue& query, const AnyValue& key, const AnyValue& value,
                            const Traced& score, const std::optional<Traced>& mask,
                            const std::function<ScoreOperand(int)>& operand_for, float scale);

/// Attention composed around a FlexAttention, and so with a gradient that stores no scores. The
/// output `scores` is not filled in, so no gradient may reach it.
struct AttentionByFormulas : ops::Attention {
  void first_output_alone() const = delete;
  std::vector<AnyValue> compose(AnyValue query, AnyValue key, AnyValue value, AnyValue mask,
                                AnyValue past_keys, AnyValue past_values, AnyValue lengths,
                                AnyValue starts) const;
};

}  // namespace tenon::detail
