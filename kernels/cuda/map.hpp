#pragma once

#include "engine/engines.hpp"

namespace tenon::detail::kernels::cuda {

/// The step launches on the default stream, without waiting, and throws if it cannot. Every address
/// in the call must be one that the device can reach.
Step prepare_map(const MapCall& call);

/// Zero when there is no driver.
int device_count();

}  // namespace tenon::detail::kernels::cuda
