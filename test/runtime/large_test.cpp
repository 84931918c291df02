/// Tensors of more than 2³¹ elements. The input is untouched pages of zeros, so it takes no memory.

#include <sys/mman.h>

#include <tenon/tenon.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

TEST_CASE("each engine reaches the last element of a tensor of more than 2^31") {
  constexpr std::int64_t rows = (1 << 16) + 8;
  constexpr std::int64_t columns = 1 << 15;
  constexpr std::int64_t count = rows * columns;
  constexpr std::size_t bytes = count * sizeof(float);
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  const std::shared_ptr<void> owner(memory, [](void* start) { ::munmap(start, bytes); });
  const Tensor data = Tensor::borrow(DType::f32, {rows, columns}, memory, owner);
  data.values<float>().back() = 3;

  using Body = std::function<AnyValue(Graph&, AnyValue)>;
  const auto last_of = [&](const Body& body) {
    Graph g;
    g.output("y", body(g, g.input("x", data.type())));
    const Tensor y = run(g, {data})[0];
    const std::int64_t width = size_of(y.dtype());
    return Tensor::borrow(y.dtype(), {}, y.data() + y.byte_size() - width).to_vector<double>()[0];
  };
  const auto ones = [](Graph& g, const Ints& shape) {
    return g.constant(Tensor::full(DType::f32, shape, 1));
  };
  const auto image = [&](Graph& g, AnyValue x) {
    return g.add(Reshape{{1, rows, columns / 16, 16}}, x);
  };
  CHECK(last_of([](Graph& g, AnyValue x) { return g.add(ReduceSum{}, x); }) == 3);
  CHECK(last_of([](Graph& g, AnyValue x) { return g.add(ReduceMax{{0}}, x); }) == 3);
  CHECK(last_of([](Graph& /*g*/, AnyValue x) { return x > 2; }) == 1);
  CHECK(last_of([](Graph& g, AnyValue x) { return g.add(Slice{{7}, {rows}, {0}, {4096}}, x); }) ==
        3);
  CHECK(last_of([&](Graph& g, AnyValue x) {
          return g.add(Gather{}, g.add(Reshape{{count}}, x), g.constant(Tensor::scalar(count - 1)));
        }) == 3);
  CHECK(last_of([&](Graph& g, AnyValue x) { return g.add(MatMul{}, x, ones(g, {columns, 2})); }) ==
        3);
  CHECK(last_of([&](Graph& g, AnyValue x) {
          const Conv conv{.strides = {8, 8}, .channels = Channels::last};
          return g.add(conv, image(g, x), ones(g, {1, 8, 8, 16}));
        }) == 3);
  CHECK(last_of([&](Graph& g, AnyValue x) {
          const MaxPool pool{.kernel = {8, 8}, .strides = {8, 8}, .channels = Channels::last};
          return g.add(pool, image(g, x));
        }) == 3);
}

}  // namespace
}  // namespace tenon::test
