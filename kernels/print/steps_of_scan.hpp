#pragma once

#include "print/statements.hpp"

namespace tenon::detail::kernels::print {

/// Prints the loop over time of a kernel that has one, for one task.
void print_scan(const loops::Program& program, const LoopKernel& kernel,
                const std::vector<loops::Lifetime>& lifetimes, ValuePrinter& values,
                StatementPrinter& statements);

}  // namespace tenon::detail::kernels::print
