#include <tenon/core/xtensor.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

TEST_CASE_TEMPLATE("half types keep each of their values, and round ties to even", T, f16, bf16) {
  const auto from_bits = [](int bits) {
    return std::bit_cast<T>(static_cast<std::uint16_t>(bits));
  };
  int wrong = 0;
  for (int bits = 0; bits < 0x10000; ++bits) {
    const float value = from_bits(bits);
    wrong += std::isnan(value) ? !std::isnan(float{T(value)}) : T(value).bits != bits;
    const float next = from_bits(bits + 1);
    if (!std::isfinite(value) || !std::isfinite(next)) continue;
    wrong += T(value + (next - value) / 2).bits != bits + bits % 2;
  }
  CHECK(wrong == 0);
}

TEST_CASE("half types have the standard encodings") {
  CHECK(f16(1.0F).bits == 0x3c00);
  CHECK(f16(-65504.0F).bits == 0xfbff);
  CHECK(f16(65520.0F).bits == 0x7c00);
  CHECK(f16(0x1p-24F).bits == 1);
  CHECK(bf16(-2.0F).bits == 0xc000);
}

TEST_CASE("conversion to an integer is defined for every real") {
  const float inf = std::numeric_limits<float>::infinity();
  const Tensor reals = floats({4}, {-2.7F, std::nanf(""), inf, -inf});
  CHECK(reals.to_vector<std::int64_t>() == std::vector<std::int64_t>{-2, 0, INT64_MAX, INT64_MIN});
}

TEST_CASE("unknown rank, unknown size, scalar and empty are four things") {
  const std::vector<Shape> shapes{Shape::unknown(), Shape::of_rank(1), Shape{}, Shape{0}};
  CHECK(detail::join(shapes, " ") == "[...] [?] [] [0]");
  CHECK(shapes[2].element_count() == 1);
  CHECK(shapes[3].element_count() == 0);
  CHECK_THROWS_AS(shapes[0].rank(), NotKnown);
  CHECK_THROWS_AS(shapes[1].sizes(), NotKnown);
}

TEST_CASE("a dimension keeps its name when it learns its size") {
  Shape shape{"batch", Dim(), 3};
  CHECK(shape.refine({2, "time", Dim()}));
  CHECK(to_string(shape) == "[batch=2,time,3]");
  CHECK_FALSE(shape.refine({2, Dim(), 3}));
  CHECK_FALSE(shape.admits({1, 5, 3}));
}

TEST_CASE("broadcasting follows NumPy, and claims no more than it knows") {
  CHECK(broadcast({2, 1, 8}, {16, 1}) == Shape{2, 16, 8});
  CHECK(broadcast({0, 1}, {1, "n"}) == Shape{0, "n"});
  CHECK(broadcast({"n", "n", "n"}, {"n", "m", 4}) == Shape{"n", Dim(), 4});
  CHECK_ERROR(broadcast({2, 3}, {4}), "shapes [2,3] and [4] do not broadcast");
}

TEST_CASE("permutations compose as transposes do") {
  const Ints sizes{2, 3, 5, 7};
  const Permutation first = Permutation::channels_last(4);
  CHECK(first(sizes) == Ints{2, 5, 7, 3});
  Ints axes = detail::iota(4);
  do {
    const Permutation p(axes);
    CHECK(p.then(p.inverse()).is_identity());
    CHECK(first.then(p)(sizes) == p(first(sizes)));
  } while (std::ranges::next_permutation(axes).found);
  CHECK_ERROR(Permutation({0, 0, 1}), "is not a permutation");
}

TEST_CASE("a tensor refuses what does not fit it") {
  CHECK_ERROR(floats({2, 2}, {1, 2, 3}), "needs 4 values, got 3");
  CHECK_ERROR(floats({1}, {1}).values<double>(), "holds f32, not f64");
  CHECK_ERROR(Tensor(DType::f32, {1LL << 40, 1LL << 40}), "overflows");
  CHECK_ERROR(Tensor(DType::f32, {-1}), "cannot be -1");
}

TEST_CASE("tensors and xtensor arrays share their elements") {
  const Tensor tensor = floats({2, 3}, {0, 1, 2, 3, 4, 5});
  auto view = as_xtensor<float>(tensor);
  view(1, 2) += view(1, 0);
  CHECK(tensor.values<float>()[5] == 8);

  xt::xarray<double> array{{1, 2}, {3, 4}};
  const double* elements = array.data();
  CHECK(as_tensor(array).values<double>().data() == elements);
  const Tensor owner = as_tensor(std::move(array));
  CHECK(owner.values<double>().data() == elements);
  CHECK(owner == Tensor::of<double>({2, 2}, {1, 2, 3, 4}));

  xt::xarray<double, xt::layout_type::column_major> by_columns{{1, 2}, {3, 4}};
  CHECK_ERROR(as_tensor(by_columns), "row-major");
}

}  // namespace
}  // namespace tenon::test
