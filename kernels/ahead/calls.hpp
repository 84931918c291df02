#pragma once

#include "ahead/code.hpp"

namespace tenon::detail::kernels::ahead {

/// Throws `Unsupported` for a call that has no printed form.
void print_call(Code& code, const Call& call, Scratch& scratch);

// In `convolutions.cpp`.
void print_matmul(Code& code, const MatMulCall& call, Scratch& scratch);
/// `tap_offsets` is as in `Contraction`.
void print_conv(Code& code, const ConvCall& call, Scratch& scratch,
                const std::optional<Address>& tap_offsets = {});
void print_conv_transpose(Code& code, const ConvTransposeCall& call, Scratch& scratch);

// In `loops.cpp`.
void print_loop_program(Code& code, const LoopsCall& call, Scratch& scratch);

/// Throws `Unsupported`, and says that `what` cannot be printed.
[[noreturn]] void refuse(std::string_view what);

}  // namespace tenon::detail::kernels::ahead
