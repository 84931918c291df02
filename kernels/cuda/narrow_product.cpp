/// Products with narrow weights. A few rows wait for memory, so their kernel reads the weights as
/// they are. More wait for arithmetic, so the weights are widened into scratch space for cuBLAS.

#include "cuda/generated/launch.hpp"
#include "cuda/generated/source.hpp"
#include "cuda/steps.hpp"

namespace tenon::detail::kernels::cuda {

Step prepare(const NarrowProductCall& call, Resources& resources, Scratch& scratch) {
  constexpr int threads = 256;
  constexpr std::int64_t rows_in_block = 4;
  constexpr std::int64_t most_direct_rows = 16;
  constexpr std::int64_t patch_depth = 16;
  constexpr std::int64_t patch_width = 4;
  const NarrowLayout& layout = call.layout;
  const std::int64_t rows = call.y.shape[0];

  // Both kernels are compiled, so that no other number of rows has to wait for one.
  const std::string matrix =
      concat("NarrowMatrix<NarrowKind(", static_cast<int>(layout.kind), "), ", layout.bits, ">");
  const KernelSource direct{
      "narrow_product", "narrow_product.cuh", threads,
      running(concat("NarrowProduct<", matrix, ", ", rows_in_block, ", threads>"))};
  const KernelSource widening{"widen_matrix", "narrow_product.cuh", threads,
                              running(concat("WidenMatrix<", matrix, ">"))};
  for (const KernelSource& each : {direct, widening}) resources.gpu()->compiler().add(each);

  Arguments arguments;
  arguments.add(resources.resident(call.weights));
  for (const std::int64_t each : {layout.depth, layout.columns, layout.panel_bytes,
                                  layout.block_bytes, layout.blocks * layout.block_bytes}) {
    arguments.add(each);
  }
  arguments.add(Divisor(layout.block_size / patch_depth));

  if (rows <= most_direct_rows) {
    const std::int64_t row_groups = ceil_div(rows, rows_in_block);
    const std::int64_t blocks = row_groups * ceil_div(layout.columns, NarrowLayout::panel_width);
    arguments.add(resources.resident(call.x));
    arguments.add(call.y.address);
    for (const std::int64_t each : {rows, blocks}) arguments.add(each);
    arguments.add(Divisor(row_groups));
    return with_epilogue(Launch(direct, std::move(arguments), blocks, resources), call.epilogue,
                         resources, scratch);
  }

  const Operand wide{scratch.allocate(layout.depth * layout.columns * size_of(DType::f32)),
                     DType::f32,
                     {layout.depth, layout.columns}};
  const std::int64_t patches_in_row = ceil_div(layout.columns, patch_width);
  const std::int64_t patches = patches_in_row * ceil_div(layout.depth, patch_depth);
  arguments.add(wide.address);
  arguments.add(patches);
  arguments.add(Divisor(patches_in_row));
  return in_sequence(
      {Launch(widening, std::move(arguments), ceil_div(patches, threads), resources),
       prepare(MatMulCall{call.x, wide, call.y, call.epilogue}, resources, scratch)});
}

}  // namespace tenon::detail::kernels::cuda
