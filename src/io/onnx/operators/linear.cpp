/// The ONNX operators of linear algebra.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

Values matmul(NodeImport& node) { return node.emit(MatMul{}, node.inputs(2)); }

Values gemm(NodeImport& node) {
  return node.emit(Gemm{}, node.inputs(3),
                   {{"alpha"}, {"beta"}, {"transpose_a", "transA"}, {"transpose_b", "transB"}});
}

}  // namespace

std::vector<Mapping> linear() {
  return {{"MatMul", matmul}, direct<Einsum>(12), {"Gemm", gemm}, direct<Det>(11)};
}

}  // namespace tenon::detail::onnx
