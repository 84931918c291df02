#include "core/recycler.hpp"

#include <thread>

#include "support/allocations.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using detail::RecycledVector;
using detail::Recycler;
using detail::Recycling;

TEST_CASE("a pool reuses its blocks, and the heap serves outside its scope") {
  Recycler recycler;
  const auto allocations_for = [](Recycler* pool) {
    const Recycling scope(pool);
    const std::int64_t before = allocation_count();
    for (int i = 0; i < 1000; ++i) const RecycledVector<int> numbers(70 + i % 40, i);
    return allocation_count() - before;
  };
  CHECK(allocations_for(&recycler) == 1);
  CHECK(allocations_for(&recycler) == 0);
  CHECK(recycler.used_bytes() == 512);
  CHECK(allocations_for(nullptr) == 1000);
}

TEST_CASE("a recycled tensor is aligned, outlives its pool, and may end on another thread") {
  const std::int64_t before = live_allocations();
  {
    std::vector<Tensor> tensors;
    {
      Recycler recycler;
      const Recycling scope(&recycler);
      for (int i = 0; i < 100; ++i) tensors.push_back(Tensor::full(DType::u8, {1 + 37 * i}, i));
    }
    for (int i = 0; i < 100; ++i) {
      CHECK(reinterpret_cast<std::uintptr_t>(tensors[i].data()) % detail::alignment == 0);
      CHECK(tensors[i] == Tensor::full(DType::u8, {1 + 37 * i}, i));
    }
    std::thread([&] { tensors.clear(); }).join();
  }
  CHECK(live_allocations() == before);
}

}  // namespace
}  // namespace tenon::test
