/// Finds the products whose weights are narrow, however they are spelled.

#include "pass/low_precision/narrow_weights.hpp"

#include <tenon/ops/linear.hpp>
#include <tenon/ops/quantisation.hpp>

#include "ops/elementwise/formula.hpp"
#include "portable/narrow_matrix.hpp"

namespace tenon::detail {
namespace {

using kernels::ColumnOfCodes;
using Kind = NarrowLayout::Kind;

/// A smaller matrix is in cache anyway, and is quickest in f32.
constexpr std::int64_t least_narrow_size = 16 << 10;

Entry input_or_none(const Node& node, int i) {
  return i < node.port_count() ? node.inputs[i] : Entry();
}

std::optional<NarrowWeights> from_n_bits(const Graph& graph, const Node& node,
                                         const ops::MatMulNBits& op) {
  const Entry zero_points = input_or_none(node, 3);
  const Tensor* codes = constant_at(graph, node.inputs[1]);
  const Tensor* scales = constant_at(graph, node.inputs[2]);
  const Tensor* zeros = constant_at(graph, zero_points);
  if (codes == nullptr || scales == nullptr || (zero_points && zeros == nullptr) ||
      input_or_none(node, 4))
    return std::nullopt;
  const Kind kind = zeros == nullptr              ? Kind::symmetric
                    : zeros->dtype() == DType::u8 ? Kind::byte_zeros
                                                  : Kind::float_zeros;
  const NarrowMatMul product{kind,       op.bits,       op.depth,
                             op.columns, op.block_size, op.accuracy_level == 4};
  const auto pack = [layout = product.layout(), codes = *codes, scales = *scales,
                     zeros = zeros != nullptr ? *zeros : Tensor()](std::uint8_t* to) {
    const Tensor factors = scales.cast(DType::f32);
    const Tensor points = layout.kind == Kind::float_zeros ? zeros.cast(DType::f32) : zeros;
    kernels::pack_codes(layout, to, [&](std::int64_t j, ColumnOfCodes& column) {
      const auto row = [&]<class T>(const Tensor& all, T /*type*/) {
        return all.values<T>().data() + j * (all.size() / layout.columns);
      };
      kernels::unpack_codes(row(codes, std::uint8_t{}), layout.bits, column.codes);
      std::copy_n(row(factors, float{}), layout.blocks, column.scales.begin());
      if (layout.kind == Kind::byte_zeros)
        kernels::unpack_codes(row(points, std::uint8_t{}), layout.bits, column.byte_zeros);
      if (layout.kind == Kind::float_zeros)
        std::copy_n(row(points, float{}), layout.blocks, column.float_zeros.begin());
    });
  };
  return NarrowWeights{product,
                       pack,
                       {node.inputs[1].node, node.inputs[2].node, zero_points.node, op.bits,
                        op.depth, op.columns, op.block_size}};
}

std::optional<NarrowWeights> from_halves(const Tensor& halves, NodeId id, bool is_transposed) {
  const Operand given = constant_operand(halves);
  const Operand matrix = is_transposed ? transposed(given, Permutation({1, 0})) : given;
  const NarrowMatMul product{halves.dtype() == DType::f16 ? Kind::f16 : Kind::bf16, 16,
                             matrix.shape[0], matrix.shape[1], 1};
  return NarrowWeights{
      product,
      [=](std::uint8_t* to) { kernels::pack_halves(product.layout(), matrix, to); },
      {id, int{is_transposed}}};
}

/// The bits of a type of codes, and what makes its least value 0.
struct CodeType {
  std::int64_t bits = 0;
  int shift = 0;
};

CodeType code_type(DType dtype) {
  switch (dtype) {
    case DType::i2: return {2, 2};
    case DType::u2: return {2, 0};
    case DType::i4: return {4, 8};
    case DType::u4: return {4, 0};
    case DType::i8: return {8, 128};
    case DType::u8: return {8, 0};
    default: return {};
  }
}

/// A scale or a zero point of a Dequantise, by the position of a weight.
class ByWeight {
 public:
  ByWeight(const Tensor& values, const ops::Dequantise& op, int depth_axis)
      : values_(values.cast(DType::f32)) {
    if (values.size() == 1) return;
    block_size_ = std::max<std::int64_t>(op.block_size, 1);
    depth_stride_ = op.block_size == 0 ? 0 : depth_axis == 0 ? values.shape()[1] : 1;
    column_stride_ = op.block_size == 0 || depth_axis == 0 ? 1 : values.shape()[1];
  }

  float at(std::int64_t k, std::int64_t j) const {
    return values_.values<float>()[k / block_size_ * depth_stride_ + j * column_stride_];
  }

 private:
  Tensor values_;
  std::int64_t block_size_ = 1;
  std::int64_t depth_stride_ = 0;
  std::int64_t column_stride_ = 0;
};

/// Whether scales or zero points are the same throughout blocks along the depth, or along all of
/// it.
bool follows_columns(const Tensor& values, const ops::Dequantise& op, Ints matrix, int depth_axis) {
  if (values.size() == 1 && values.shape().size() <= 1) return true;
  const bool is_along_depth = (op.axis + 2) % 2 == depth_axis;
  if (op.block_size == 0) return !is_along_depth && values.shape() == Ints{matrix[1 - depth_axis]};
  matrix[depth_axis] = ceil_div(matrix[depth_axis], op.block_size);
  return is_along_depth && values.shape() == matrix;
}

std::optional<NarrowWeights> from_dequantised(const Graph& graph, NodeId id, bool is_transposed) {
  const Node& node = graph[id];
  const ops::Dequantise op = *node.op.as<ops::Dequantise>();
  const Tensor* codes = constant_at(graph, node.inputs[0]);
  const Tensor* scales = constant_at(graph, node.inputs[1]);
  const Tensor* zeros = constant_at(graph, input_or_none(node, 2));
  if (codes == nullptr || scales == nullptr || (input_or_none(node, 2) && zeros == nullptr))
    return std::nullopt;
  const auto [bits, shift] = code_type(codes->dtype());
  const int depth_axis = int{is_transposed};
  const std::int64_t depth = codes->shape()[depth_axis];
  const std::int64_t columns = codes->shape()[1 - depth_axis];
  const auto suits = [&](const Tensor* each) {
    return each == nullptr || follows_columns(*each, op, codes->shape(), depth_axis);
  };
  // A half scale rounds each weight.
  if (bits == 0 || scales->dtype() != DType::f32 || !suits(scales) || !suits(zeros) ||
      (op.block_size != 16 && op.block_size % 32 != 0)) {
    return std::nullopt;
  }
  const Tensor points = zeros != nullptr ? *zeros : Tensor(DType::u8, {});
  const auto is_middle = [&, own = shift, middle = 1 << (bits - 1)](double zero) {
    return zero + own == middle;
  };
  const Kind kind = std::ranges::all_of(points.to_vector<double>(), is_middle) ? Kind::symmetric
                                                                               : Kind::byte_zeros;
  const std::int64_t block_size = op.block_size > 0 && op.block_size < depth ? op.block_size
                                  : depth % 128 == 0                         ? 128
                                                                             : 32;
  const NarrowMatMul product{kind, bits, depth, columns, block_size};
  const auto pack = [=, layout = product.layout(), own = shift, codes = *codes,
                     scales = *scales](std::uint8_t* to) {
    const Tensor whole = codes.cast(DType::i16);
    const ByWeight factors(scales, op, depth_axis);
    const ByWeight offsets(points, op, depth_axis);
    kernels::pack_codes(layout, to, [&](std::int64_t j, ColumnOfCodes& column) {
      const std::int16_t* from =
          whole.values<std::int16_t>().data() + j * (is_transposed ? depth : 1);
      for (std::int64_t k = 0; k < depth; ++k)
        column.codes[k] = from[k * (is_transposed ? 1 : columns)] + own;
      for (std::int64_t block = 0; block < layout.blocks; ++block) {
        column.scales[block] = factors.at(block * block_size, j);
        column.byte_zeros[block] = static_cast<int>(offsets.at(block * block_size, j)) + own;
      }
    });
  };
  return NarrowWeights{product, pack, {id, int{is_transposed}}};
}

std::optional<NarrowWeights> from_matrix(const Graph& graph, const Node& product,
                                         bool is_transposed) {
  Entry b = product.inputs[1];
  const Shape& shape = graph.type(b).shape;
  if (!shape.is_static() || shape.rank() != 2 || shape.element_count() < least_narrow_size)
    return std::nullopt;
  for (;; b = graph[b.node].inputs[0]) {
    const Node& node = graph[b.node];
    const bool converts = node.op.is<ops::Cast>() || is_implicit_cast(graph, node);
    if (const auto* transpose = node.op.as<ops::Transpose>()) {
      is_transposed = is_transposed != (transpose->permutation(2).axes(2) == Ints{1, 0});
    } else if (!node.op.is<ops::Identity>() && (!converts || node.outputs[0].dtype != DType::f32)) {
      break;
    }
  }
  if (const Tensor* halves = constant_at(graph, b); halves != nullptr && is_half(halves->type()))
    return from_halves(*halves, b.node, is_transposed);
  // If the activations are quantised too, the product is one of integers.
  if (!graph[b.node].op.is<ops::Dequantise>() ||
      graph[product.inputs[0].node].op.is<ops::Dequantise>())
    return std::nullopt;
  return from_dequantised(graph, b.node, is_transposed);
}

}  // namespace

const Tensor* constant_at(const Graph& graph, Entry entry) {
  const Constant* constant = entry ? graph[entry.node].op.as<Constant>() : nullptr;
  return constant != nullptr ? &constant->value : nullptr;
}

std::optional<NarrowWeights> narrow_weights_of(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.is_leaf() || node.is_constant || node.inputs.empty() || !node.inputs[0])
    return std::nullopt;
  const TensorType& a = graph.type(node.inputs[0]);
  if (a.dtype != DType::f32 && !is_half(a)) return std::nullopt;
  if (const auto* op = node.op.as<ops::MatMulNBits>()) return from_n_bits(graph, node, *op);
  if (const auto* op = node.op.as<ops::MatMul>(); op != nullptr && !op->transpose_a)
    return from_matrix(graph, node, op->transpose_b);
  if (const auto* op = node.op.as<ops::Gemm>(); op != nullptr && !op->transpose_a)
    return from_matrix(graph, node, op->transpose_b);
  return std::nullopt;
}

}  // namespace tenon::detail
