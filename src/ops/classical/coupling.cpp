/// The second method of Wu, Lin and Weng, "Probability estimates for multi-class classification by
/// pairwise coupling" (2004). With r[i][j] the probability of class i against j, it minimises
/// p'Qp = the sum over pairs of (r[j][i] p[i] - r[i][j] p[j])^2, for p that sums to 1.
///
/// It stops well short of the minimum. So the start, the order of updates and the bounds below are
/// those of LIBSVM, whose results scikit-learn and ONNX Runtime give.

#include <cmath>
#include <numeric>

#include <tenon/op/workspace.hpp>
#include <tenon/ops/classical/models.hpp>

namespace tenon::ops {
namespace {

using Doubles = std::span<double>;

template <class T>
void fill_coupling_matrix(const T* logits, std::size_t classes, Doubles q) {
  constexpr double least_probability = 1e-7;
  std::ranges::fill(q, 0);
  for (std::size_t i = 0; i < classes; ++i) {
    for (std::size_t j = i + 1; j < classes; ++j) {
      const double wins = std::clamp<double>(1 / (1 + std::exp(-*logits++)), least_probability,
                                             1 - least_probability);
      const double loses = 1 - wins;
      q[i * classes + i] += loses * loses;
      q[j * classes + j] += wins * wins;
      q[i * classes + j] = q[j * classes + i] = -wins * loses;
    }
  }
}

/// At the minimum, every element of Qp equals p'Qp. Each update makes one of them do so.
void minimise_coupling(Doubles q, Doubles p, Doubles qp) {
  const std::size_t classes = p.size();
  const double tolerance = 0.005 / static_cast<double>(classes);
  const auto times_p = [&](const double* v) {
    return std::inner_product(p.begin(), p.end(), v, 0.0);
  };
  std::ranges::fill(p, 1 / static_cast<double>(classes));
  for (std::size_t i = 0; i < classes; ++i) qp[i] = times_p(&q[i * classes]);
  for (int sweep = 0; sweep < 100; ++sweep) {
    const double objective = times_p(qp.data());
    const auto is_settled = [&](double each) { return std::abs(each - objective) < tolerance; };
    if (std::ranges::all_of(qp, is_settled)) return;
    for (std::size_t i = 0; i < classes; ++i) {
      const double change = (times_p(qp.data()) - qp[i]) / q[i * classes + i];
      const double rescale = 1 / (1 + change);
      p[i] += change;
      for (std::size_t j = 0; j < classes; ++j) {
        qp[j] = (qp[j] + change * q[i * classes + j]) * rescale;
        p[j] *= rescale;
      }
    }
  }
}

template <class T>
void couple(const detail::RawTensor& x, const detail::RawTensor& y, Workspace& workspace) {
  const std::int64_t pairs = (*x.shape)[1];
  const std::int64_t classes = (*y.shape)[1];
  const auto row = [&](std::int64_t i, ScratchSpace own) {
    const Doubles q = own.take<double>(classes * classes);
    const Doubles p = own.take<double>(classes);
    fill_coupling_matrix(static_cast<const T*>(x.data) + i * pairs, classes, q);
    minimise_coupling(q, p, own.take<double>(classes));
    std::ranges::copy(p, static_cast<T*>(y.data) + i * classes);
  };
  workspace.parallel_for((*x.shape)[0], row, 200 / pairs);
}

}  // namespace

void PairwiseCoupling::infer(Inference& types) const {
  types.refine_input(0, {Dim(), classes * (classes - 1) / 2});
  types.refine_output(0, {Dim(), classes});
}

ScratchSizes PairwiseCoupling::scratch(const Ports& /*ports*/) const {
  return {.per_thread = 8 * classes * (classes + 2)};
}

void PairwiseCoupling::compute_raw(const void* /*self*/, std::span<const detail::RawTensor> inputs,
                                   std::span<const detail::RawTensor> outputs,
                                   Workspace& workspace) {
  (inputs[0].dtype == DType::f32 ? couple<float> : couple<double>)(inputs[0], outputs[0],
                                                                   workspace);
}

}  // namespace tenon::ops
