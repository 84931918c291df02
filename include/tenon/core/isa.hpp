#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon {

/// A family of CPU kernels. `portable` is the plain reference on xtensor; `baseline` is the vector
/// code that every processor of the target architecture runs.
enum class Isa : std::uint8_t { portable, baseline, avx2, avx512, neon };

/// Those that this processor runs, slowest first.
std::vector<Isa> supported_isas();

std::string to_string(Isa isa);

}  // namespace tenon
