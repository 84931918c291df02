#pragma once

/// Generates the Meson project that `tenon new-op` writes: a descriptor, a test and a benchmark.

#include <map>

#include "scaffold/spec.hpp"

namespace tenon::scaffold {

/// Returns the text of each file, by its name. `with_cuda` asks for a kernel-form body and a `.cu`
/// file, and `scatters` for a `scatter` body.
std::map<std::string, std::string> project_files(const Spec& spec, bool with_cuda,
                                                 bool scatters = false);

}  // namespace tenon::scaffold
