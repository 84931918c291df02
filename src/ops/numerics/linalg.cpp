/// The shapes and axes of the factorisations.

#include <tenon/ops/numerics/linalg.hpp>

namespace tenon {

template detail::Records detail::records(decltype(ops::linalg)&);

namespace ops {
namespace {

Shape leading_axes(const Shape& matrices) {
  return matrices.slice(0, std::max(matrices.rank() - 2, 0));
}

/// For an operator whose ports all start with the leading axes of input 0.
AxisMap batched_axes(const Ports& ports) {
  AxisMap map;
  const Ints batch = map.add(AxisRole::mapped, leading_axes(ports.input(0)).rank());
  const auto labels = [&](const Shape& port) {
    return batch + map.add(AxisRole::opaque, port.rank() - batch.size());
  };
  map.inputs = {labels(ports.input(0))};
  for (int i = 0; i < ports.output_count(); ++i) map.outputs.push_back(labels(ports.output(i)));
  return map;
}

void infer_system(Inference& types) {
  const Shape a = types.input(0);
  Shape b = types.input(1);
  require(b.rank() >= 1, "b must be a vector or matrices, got a scalar");
  Dim& rows = b[b.rank() == 1 ? -1 : -2];
  require(rows.admits(a[-1]), "a has ", a[-1], " rows, but b has ", rows);
  rows.refine(a[-1]);
  types.refine_input(1, b);
  types.refine_input(0, leading_axes(a) + Shape{rows, rows});
  types.refine_output(
      0, broadcast(leading_axes(a), leading_axes(b)) + b.slice(leading_axes(b).rank(), b.rank()));
}

AxisMap system_axes(const Ports& ports) {
  AxisMap map;
  const int a_batch = leading_axes(ports.input(0)).rank();
  const int b_batch = leading_axes(ports.input(1)).rank();
  const int shared = std::min(a_batch, b_batch);
  const Ints own = map.add(AxisRole::mapped, std::max(a_batch, b_batch) - shared);
  const Ints batch = own + map.add(AxisRole::broadcast, shared);
  const auto last = [&](int count) { return batch.slice(batch.size() - count, batch.size()); };
  const Ints columns = map.add(AxisRole::mapped, ports.input(1).rank() > 1 ? 1 : 0);
  map.inputs = {last(a_batch) + map.add(AxisRole::opaque, 2),
                last(b_batch) + map.add(AxisRole::opaque) + columns};
  map.outputs = {batch + map.add(AxisRole::opaque) + columns};
  return map;
}

/// Gives the outputs of QR or SVD the lesser of the matrix's two sizes for k.
void infer_reduced(Inference& types) {
  const Shape a = types.input(0);
  const bool is_named_square = a[-1] == a[-2] && !a[-1].name().empty();
  const Dim k = is_named_square ? a[-1] : Dim(min(a[-2].extent(), a[-1].extent()));
  const int last = types.output_count() - 1;
  types.refine_output(0, leading_axes(a) + Shape{a[-2], k});
  if (last == 2) types.refine_output(1, leading_axes(a) + Shape{k});
  types.refine_output(last, leading_axes(a) + Shape{k, a[-1]});
}

void infer_real(Inference& types, int output) {
  if (const std::optional<DType> dtype = types.input_type(0).dtype) {
    types.refine_output_type(output, {detail::real_type(*dtype)});
  }
}

}  // namespace

void Solve::infer(Inference& types) const { infer_system(types); }
void SolveTriangular::infer(Inference& types) const { infer_system(types); }
void QR::infer(Inference& types) const { infer_reduced(types); }
void Eigh::infer(Inference& types) const { infer_real(types, 0); }
void SVD::infer(Inference& types) const {
  infer_real(types, 1);
  infer_reduced(types);
}

AxisMap Cholesky::axis_map(const Ports& ports) const { return batched_axes(ports); }
AxisMap Solve::axis_map(const Ports& ports) const { return system_axes(ports); }
AxisMap SolveTriangular::axis_map(const Ports& ports) const { return system_axes(ports); }
AxisMap QR::axis_map(const Ports& ports) const { return batched_axes(ports); }
AxisMap Eigh::axis_map(const Ports& ports) const { return batched_axes(ports); }
AxisMap SVD::axis_map(const Ports& ports) const { return batched_axes(ports); }

}  // namespace ops
}  // namespace tenon
