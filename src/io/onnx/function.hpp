#pragma once

#include "io/onnx/vocabulary.hpp"

namespace tenon::detail::onnx {

/// The function's body as `call` uses it: each reference to an attribute has become the call's
/// value, or else the function's default, or else nothing.
GraphProto instantiate(const FunctionProto& function, const NodeProto& call);

/// Throws if calls recurse, or if the model would be past a limit once they are all replaced. A few
/// functions that each call the next twice stand for more nodes than could ever be made.
void check_expansion(const ModelProto& model, const Vocabulary& vocabulary, const Limits& limits);

}  // namespace tenon::detail::onnx
