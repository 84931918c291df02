#include "runtime/gpu/operator_kernels.hpp"

#include <tenon/ops/indexing.hpp>
#include <tenon/ops/numerics/fourier.hpp>
#include <tenon/ops/numerics/linalg.hpp>
#include <tenon/ops/sampling.hpp>
#include <tenon/ops/selection.hpp>

#include "cuda/operators/calls.hpp"
#include "runtime/binding/kernel_step.hpp"
#include "runtime/gpu/processes.hpp"

namespace tenon::detail {
namespace {

using namespace kernels::cuda;
using OperandList = std::span<const Operand>;

// Each takes the operator's inputs, and then its outputs.

OperatorCall call_of(const ops::ArgSort& op, OperandList at) {
  return SortCall{at[0], at[1], op.descending};
}

OperatorCall call_of(const ops::UniquePadded& op, OperandList at) {
  return UniqueCall{at[0], at[1], at[2], at[3], at[4], op.sorted};
}

OperatorCall call_of(const ops::NonMaxSuppressionPadded& op, OperandList at) {
  return SuppressionCall{at[0],     at[1], at[2], at[3], at[4], op.max_overlap, op.score_threshold,
                         op.centred};
}

OperatorCall call_of(const ops::ScatterRows& op, OperandList at) {
  constexpr std::array primitives{"", "add", "mul", "min", "max"};
  return RowScatterCall{at[0], at[1], at[2], at[3], primitives.at(static_cast<int>(op.reduction))};
}

OperatorCall call_of(const ops::RoiAlign& op, OperandList at) {
  using enum RegionCall::Kind;
  return RegionCall{op.mode == ops::RoiAlign::Mode::average ? average : max,
                    at[0],
                    at[1],
                    at[2],
                    op.scale,
                    op.samples,
                    op.half_pixel};
}

OperatorCall call_of(const ops::RoiAlignGradient& op, OperandList at) {
  using enum RegionCall::Kind;
  return RegionCall{gradient_of_average, at[2], at[1], at[0], op.scale, op.samples, op.half_pixel};
}

OperatorCall call_of(const ops::MaxRoiPool& op, OperandList at) {
  return RegionCall{
      RegionCall::Kind::max_of_pixels, at[0], at[1], at[2], op.scale, 0, false, at[3]};
}

OperatorCall call_of(const ops::AxisFFT& op, OperandList at) {
  const bool divides = op.inverse == (op.norm == ops::FourierNorm::backward);
  const double power = op.norm == ops::FourierNorm::ortho ? 0.5 : divides ? 1 : 0;
  return FourierCall{at[0], at[1], Shape(at[0].shape).axis(op.axis), op.inverse, power};
}

OperatorCall call_of(const ops::Cholesky& op, OperandList at) {
  return CholeskyCall{at[0], at[1], op.check};
}

OperatorCall call_of(const ops::Solve& op, OperandList at) {
  return SolveCall{at[0], at[1], at[2], op.check};
}

OperatorCall call_of(const ops::SolveTriangular& op, OperandList at) {
  return SolveCall{at[0], at[1], at[2], op.check, {{op.lower, op.adjoint, op.unit_diagonal}}};
}

OperatorCall call_of(const ops::QR& /*op*/, OperandList at) { return QrCall{at[0], at[1], at[2]}; }

OperatorCall call_of(const ops::Eigh& /*op*/, OperandList at) {
  return EighCall{at[0], at[1], at[2]};
}

OperatorCall call_of(const ops::SVD& /*op*/, OperandList at) {
  return SvdCall{at[0], at[1], at[2], at[3]};
}

template <class D>
OperatorCall call_for(const Op& op, OperandList at) {
  if constexpr (std::is_same_v<D, ops::StartAllReduce>) {
    return StartAllReduceCall{at[0], at[1], std::get<bool>(op.attribute("mean")), mpi_processes};
  } else if constexpr (std::is_same_v<D, ops::FinishAllReduce>) {
    return FinishAllReduceCall{at[0], at[1]};
  } else {
    return call_of(self<D>(op.descriptor()), at);
  }
}

template <class D>
Step builtin_step(const Op& op, const NodeOperands& operands, const Engines& engines,
                  Scratch& scratch, bool& waits) {
  RecycledVector<Operand> all;
  for (const std::optional<Operand>& input : operands.inputs) {
    if (input) all.push_back(*input);
  }
  all.insert(all.end(), operands.outputs.begin(), operands.outputs.end());
  const OperatorStep prepared = prepare_operator(call_for<D>(op, all), engines, scratch);
  waits = waits || prepared.waits;
  return prepared.step;
}

template <class... Ds>
BuiltinKernel kernel_among(const Op& op) {
  BuiltinKernel found = nullptr;
  ((found = op.record().tag == &type_tag<Ds> ? builtin_step<Ds> : found), ...);
  return found;
}

}  // namespace

BuiltinKernel cuda_kernel_of(const Op& op) {
  using namespace ops;
  return kernel_among<ArgSort, UniquePadded, NonMaxSuppressionPadded, ScatterRows, RoiAlign,
                      RoiAlignGradient, MaxRoiPool, AxisFFT, Cholesky, Solve, SolveTriangular, QR,
                      Eigh, SVD, StartAllReduce, FinishAllReduce>(op);
}

}  // namespace tenon::detail
