#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon {

/// The instruction set that CPU kernels are compiled for, as in `cpu({.isa = Isa::avx2})`.
/// `portable` is the plain reference on xtensor, and `baseline` is the vector code that every
/// processor of the target architecture runs.
enum class Isa : std::uint8_t { portable, baseline, avx2, avx512, neon };

/// Returns the instruction sets that this processor runs, slowest first.
std::vector<Isa> supported_isas();

std::string to_string(Isa isa);

}  // namespace tenon
