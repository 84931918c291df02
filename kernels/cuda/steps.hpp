#pragma once

/// The engines, one for each kind of call.

#include "cuda/resources.hpp"

namespace tenon::detail::kernels::cuda {

Step prepare(const MapCall& call, Resources& resources, Scratch& scratch);
Step prepare(const LoopsCall& call, Resources& resources, Scratch& scratch);

Step prepare(const CopyCall& call, Resources& resources, Scratch& scratch);
Step prepare(const GatherCall& call, Resources& resources, Scratch& scratch);
Step prepare(const ScatterCall& call, Resources& resources, Scratch& scratch);

Step prepare(const ReduceCall& call, Resources& resources, Scratch& scratch);
Step prepare(const ScanCall& call, Resources& resources, Scratch& scratch);
Step prepare(const PoolCall& call, Resources& resources, Scratch& scratch);
Step prepare(const UnpoolCall& call, Resources& resources, Scratch& scratch);

Step prepare(const MatMulCall& call, Resources& resources, Scratch& scratch);
Step prepare(const NarrowProductCall& call, Resources& resources, Scratch& scratch);
Step prepare(const ConvCall& call, Resources& resources, Scratch& scratch);
Step prepare(const ConvTransposeCall& call, Resources& resources, Scratch& scratch);
Step prepare(const ConvWeightsCall& call, Resources& resources, Scratch& scratch);

/// Returns no step unless the call copies a constant that fits among a kernel's arguments.
Step prepare_small_constant(const CopyCall& call, Resources& resources);
/// Fills a dense operand with zeros.
Step prepare_zeros(const Operand& y);
Step with_epilogue(Step step, const std::optional<MapCall>& epilogue, Resources& resources,
                   Scratch& scratch);

}  // namespace tenon::detail::kernels::cuda
