#pragma once

#include <tenon/ops/recurrent.hpp>

namespace tenon::detail {

using Activation = std::function<AnyValue(const AnyValue&)>;

/// The activation functions of one direction of a layer. The first is for the gates, the second for
/// a GRU's or an LSTM's candidate, and the third for an LSTM's memory. Throws if the layer's list
/// of names is not valid.
std::vector<Activation> cell_activations(const ops::Recurrent& layer, int direction);

}  // namespace tenon::detail
