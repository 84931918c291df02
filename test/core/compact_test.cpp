#include <tenon/tenon.hpp>

#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

constexpr auto compact_types = detail::parse_dtypes("compact").members();

Tensor every_value(DType dtype) {
  Tensor all(dtype, {1 << bit_width(dtype)});
  for (int code = 0; code < all.size(); ++code) all.data()[code] = std::byte(code);
  return all;
}

Tensor through_graph(const Tensor& x, const Op& op, DType to) {
  Graph g;
  g.output("y", g.value({g.add_node(op.with_types({to}), {g.input("x", x.type())})}));
  return run(g, {x})[0];
}

TEST_CASE("compact types have the values that their standards give") {
  const auto check_values = []<class T>(T /*type*/, float least_positive, float greatest,
                                        int nans) {
    auto values = every_value(dtype_of<T>).template to_vector<float>();
    CHECK(std::erase_if(values, [](float value) { return std::isnan(value); }) == nans);
    std::erase_if(values, [](float value) { return value <= 0 || std::isinf(value); });
    CHECK(std::ranges::is_sorted(values));
    CHECK(values.front() == least_positive);
    CHECK(values.back() == greatest);
  };
  check_values(f8e4m3{}, 0x1p-9F, 448, 2);
  check_values(f8e4m3uz{}, 0x1p-10F, 240, 1);
  check_values(f8e5m2{}, 0x1p-16F, 57344, 6);
  check_values(f8e5m2uz{}, 0x1p-17F, 57344, 1);
  check_values(f8e8m0{}, 0x1p-127F, 0x1p127F, 1);
  check_values(f4e2m1{}, 0.5F, 6, 0);
  check_values(i4{}, 1, 7, 0);
  check_values(u2{}, 1, 3, 0);
  CHECK(f8e4m3(17) == 16);
  CHECK(f8e4m3(19) == 20);
  CHECK(f8e4m3(464) == 448);
  CHECK(std::isnan(f8e4m3(465)));
  CHECK(std::isinf(f8e5m2(-1e5)));
  CHECK(f4e2m1(-100) == -6);
  CHECK(i4(9) == -7);
}

TEST_CASE("a graph converts compact types as the host does, and they survive files") {
  const Folder folder;
  for (const DType dtype : compact_types) {
    INFO(to_string(dtype));
    const Tensor all = every_value(dtype);
    const Tensor wide = all.cast(DType::f64);
    check_close({through_graph(all, Cast{}, DType::f64)}, {wide}, 0);
    check_close({wide.cast(dtype)}, {all}, 0);
    for (const double spread : {0.01, 5.0, 1e4}) {
      const Tensor x = Tensor::random(DType::f32, {301}, 1, spread);
      CHECK(through_graph(x, Cast{}, dtype) == x.cast(dtype));
    }
    const Tensor odd = Tensor::random(DType::f32, {7}, 2, 3).cast(dtype);
    save_tensor(folder / "x.pb", odd);
    CHECK(load_tensor(folder / "x.pb") == odd);
    save_arrays(folder / "x.params", {{"x", odd}});
    CHECK(load_arrays(folder / "x.params")[0].tensor == odd);
    CHECK_THROWS_AS(save_tensor(folder / "x.npy", odd), Error);
  }
}

TEST_CASE("quantisation rounds to even and saturates, by block") {
  Graph g;
  const AnyValue x = g.input<float>("x", {5});
  const AnyValue scale = g.constant(floats({3}, {1, 2, 0.5F}));
  const AnyValue zero = g.constant(floats({3}, {0, 1, -2}).cast(DType::i4));
  const AnyValue quantised = g.add(Quantise{0, 2}, x, scale, zero);
  g.output("", quantised);
  g.output("", g.add(Dequantise{0, 2}, quantised, scale, zero));
  check_close(run(g, {floats({5}, {2.5F, -100, 3, 100, 1.25F})}),
              {floats({5}, {2, -8, 3, 7, 0}).cast(DType::i4), floats({5}, {2, -8, 4, 12, 1})}, 0);

  Graph tiny;
  const AnyValue half = tiny.constant(Tensor::scalar(0.5F));
  tiny.output("", tiny.add(Dequantise{}, tiny.input<f8e4m3>("x", {2}), half));
  check_close(run(tiny, {floats({2}, {3, -448}).cast(DType::f8e4m3)}), {floats({2}, {1.5F, -224})},
              0);
  CHECK_ERROR(g.add(Quantise{0, 3}, x, scale, zero), "must have shape [2], got [3]");
}

TEST_CASE("BitCast keeps bits, and Range counts") {
  CHECK(through_graph(floats({1}, {-2}), BitCast{}, DType::u32) ==
        Tensor::of<std::uint32_t>({1}, {0xc0000000}));
  CHECK_ERROR(through_graph(floats({1}, {0}), BitCast{}, DType::f64), "must have 64 bits");
  Graph g;
  g.output("", g.add(Range{10, 3, -3}));
  g.output("", g.add<float>(Range{0.5, 1.1, 0.25}));
  g.output("", g.add(Range{3, 1}));
  check_close(run(g, {}),
              {Tensor::of<std::int64_t>({3}, {10, 7, 4}), floats({3}, {0.5F, 0.75F, 1}),
               Tensor(DType::i64, {0})},
              0);
  CHECK_ERROR(g.add(Range{0, 1, 0}), "there is no end");
}

}  // namespace
}  // namespace tenon::test
