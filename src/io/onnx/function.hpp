#pragma once

#include "io/onnx/proto.hpp"

namespace tenon::detail::onnx {

/// The function's body as `call` uses it: each reference to an attribute has become the call's
/// value, or else the function's default, or else nothing.
GraphProto instantiate(const FunctionProto& function, const NodeProto& call);

}  // namespace tenon::detail::onnx
