#include <numbers>

#include <tenon/ops/numerics/fourier.hpp>

#include "support/allocations.hpp"
#include "support/apply.hpp"
#include "train/at_sizes.hpp"

namespace tenon::test {
namespace {

using namespace ops;

/// The sum that defines the transform along one axis, of `points` numbers, for the first `bins`.
Tensor summed_dft(const Tensor& x, int axis, std::int64_t points, std::int64_t bins, int sign = -1,
                  double factor = 1) {
  const std::vector<c128> values = x.to_vector<c128>();
  const std::int64_t given = x.shape()[axis];
  const std::int64_t inner = detail::product(x.shape().slice(axis + 1, x.shape().size()));
  std::vector<c128> roots;
  for (std::int64_t j = 0; j < points; ++j) {
    roots.push_back(std::polar(factor, sign * 2 * std::numbers::pi * static_cast<double>(j) /
                                           static_cast<double>(points)));
  }
  Ints shape = x.shape();
  shape[axis] = bins;
  const Tensor y(DType::c128, shape);
  for (std::int64_t i = 0; c128 & sum : y.values<c128>()) {
    const c128* line = &values[i / inner / bins * given * inner + i % inner];
    for (std::int64_t j = 0; j < std::min(given, points); ++j) {
      sum += line[j * inner] * roots[i / inner % bins * j % points];
    }
    ++i;
  }
  return y;
}

TEST_CASE("the transforms equal their definitions, along any axis and for any length") {
  // Primes from 211 up take Bluestein's method, and five lines leave a tail after any vector.
  for (const std::int64_t n : {1, 2, 7, 60, 13 * 17, 211, 2 * 223}) {
    for (const int axis : {0, 1}) {
      INFO(n, " along axis ", axis);
      const Ints shape = axis == 0 ? Ints{n, 5} : Ints{5, n};
      const Tensor z = Tensor::random(DType::c64, shape, n);
      const Tensor x = Tensor::random(DType::f32, shape, n);
      const Tensor forward = summed_dft(z, axis, n, n);
      const Tensor half = summed_dft(x, axis, n, n / 2 + 1);
      for (const DType dtype : {DType::c64, DType::c128}) {
        const double tolerance = dtype == DType::c64 ? 1e-6 : 1e-14;
        const Tensor real = x.cast(detail::real_type(dtype));
        check_close({applied(FFT{{axis}}, {z.cast(dtype)})}, {forward.cast(dtype)}, tolerance);
        check_close({applied(IFFT{{axis}}, {forward.cast(dtype)})}, {z.cast(dtype)}, tolerance);
        check_close({applied(RFFT{{axis}}, {real})}, {half.cast(dtype)}, tolerance);
        check_close({applied(IRFFT{{axis}, {n}}, {half.cast(dtype)})}, {real}, tolerance);
      }
    }
  }
}

TEST_CASE("a transform takes several axes, lengths and norms as NumPy's does") {
  const Tensor x = Tensor::random(DType::f64, {6, 3, 5}, 1);
  for (const auto& [norm, power] : {std::pair{FourierNorm::backward, 0.0},
                                    {FourierNorm::ortho, 0.5},
                                    {FourierNorm::forward, 1.0}}) {
    const Tensor padded = summed_dft(x, 2, 8, 8, -1, std::pow(32, -power));
    check_close({applied(FFT{{-1, 0}, {8, 4}, norm}, {x})}, {summed_dft(padded, 0, 4, 4)}, 1e-14);
    // The last axis that is listed is the one-sided one.
    check_close({applied(RFFT{{-1, 0}, {8, 4}, norm}, {x})}, {summed_dft(padded, 0, 4, 3)}, 1e-14);
    check_close({applied(IFFT{{1}, {}, norm}, {x})},
                {summed_dft(x, 1, 3, 3, 1, std::pow(3, power - 1))}, 1e-14);
    check_close({applied(IRFFT{{}, x.shape(), norm}, {applied(RFFT{{}, {}, norm}, {x})})}, {x},
                1e-14);
  }
  // As numpy.fft.irfft gives, which ignores the imaginary parts of the first bin and the last.
  check_gives(IRFFT{}, {Tensor::of<c128>({3}, {{4, 9}, {0, 2}, {8, 9}})}, doubles({3, -2, 3, 0}));
}

TEST_CASE("threads change no bit of a transform, and a second run allocates nothing") {
  const Tensors x{Tensor::random(DType::f32, {211, 223}, 1)};
  const Graph g = graph_around(RFFT{.axes = {}}, x);
  Context context(compile(g, {cpu({.threads = 1})}));
  const Tensors y = context.run(x);
  CHECK(run(g, x, {cpu({.threads = 3})}) == y);
  const std::int64_t before = allocation_count();
  context.run(x, y);
  CHECK(allocation_count() == before);
}

TEST_CASE("a transform refuses what has no meaning") {
  const Tensor x(DType::f32, {2, 1});
  CHECK_ERROR(applied(FFT{}, {Tensor(DType::f32, {2, 0})}), "the signal is empty");
  CHECK_ERROR(applied(IRFFT{}, {x}), "the signal is empty");
  CHECK_ERROR(applied(FFT{{0, 1}, {4}}, {x}), "there are 1 lengths for 2 axes");
  CHECK_ERROR(applied(FFT{{0}, {0}}, {x}), "lengths must be at least 1");
  CHECK_ERROR(applied(FFT{{0, -2}}, {x}), "name one axis twice");
  CHECK_ERROR(applied(FFT{.axes = {}}, {Tensor(DType::f32, {})}), "a scalar has no axis");
}

TEST_CASE("one plan has a transform and its gradient for all even lengths, and one for all odd") {
  Graph g;
  const AnyValue x = g.input<double>("x", {"rows", "n"});
  const AnyValue spectrum = g.add(RFFT{.axes = {0, 1}}, x);
  g.output("y", g.add(Sin{}, g.add(IRFFT{.norm = FourierNorm::ortho}, spectrum * spectrum)));
  check_gradients_in_one_plan(g, {{seeded({2, 4})}, {seeded({3, 10})}});
  check_gradients_in_one_plan(g, {{seeded({2, 5})}, {seeded({4, 7})}});
}

TEST_CASE("the length of an inverse may come from a tensor") {
  Graph g;
  const AnyValue x = g.input<double>("x", {"n"});
  const Op inverse = Op(IRFFT{}).deferring("lengths");
  const NodeId again = g.add_node(inverse, {g.add(RFFT{}, x), g.add(ShapeOf{}, x)}, "", {x.type()});
  g.output("y", g.value({again}) * x);
  const Model model(gradient()(g));
  for (const Tensor& signal : {seeded({5}), seeded({8})}) {
    check_close({model.run({signal})[1]}, {applied(Add{}, {signal, signal})}, 1e-14);
  }
}

}  // namespace
}  // namespace tenon::test
