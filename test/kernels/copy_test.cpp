#include "harness.hpp"

namespace tenon::detail::test {
namespace {

std::int64_t byte_offset(const Operand& view, std::int64_t position) {
  return view.address.offset +
         dot(unravel(position, view.shape), view.strides) * size_of(view.dtype);
}

TEST_CASE("a copy moves each element and touches no other") {
  Random random(8);
  for (int i = 0; i < 120; ++i) {
    CAPTURE(i);
    const DType dtype = random.among({DType::u8, DType::f16, DType::f32, DType::i64, DType::c128});
    const Ints shape = random.among<Ints>(
        {{}, {1, 1}, {5000}, {7, 5}, {3, 41, 37}, {2, 70, 1, 45}, {9, 33, 3, 3}, {130, 270}});
    Memory memory;
    const CopyCall call{random.view(memory, dtype, shape, true),
                        random.view(memory, dtype, shape, false)};
    const Tensor expected = memory[call.to].clone();
    std::fill_n(expected.data(), expected.byte_size(), std::byte{0xff});
    for (std::int64_t at = 0; at < product(shape); ++at) {
      std::copy_n(memory[call.from].data() + byte_offset(call.from, at), size_of(dtype),
                  expected.data() + byte_offset(call.to, at));
    }
    memory.check_everywhere(call, call.to, expected);
  }
}

TEST_CASE("a gather picks rows, counting negative indices from the end") {
  Random random(9);
  for (const std::int64_t inner : {1, 5, 300}) {
    for (const DType dtype : {DType::i8, DType::f32, DType::c128}) {
      constexpr std::int64_t outer = 3, extent = 4, picks = 50;
      const Tensor x = random.integers(dtype, {outer, extent, inner});
      const Tensor indices = random.integers(DType::i64, {picks});
      const auto values = x.to_vector<c128>();
      std::vector<c128> expected;
      for (std::int64_t o = 0; o < outer; ++o) {
        for (const std::int64_t index : indices.values<std::int64_t>()) {
          const auto row = values.begin() + (o * extent + (index + extent) % extent) * inner;
          expected.insert(expected.end(), row, row + inner);
        }
      }
      Memory memory;
      const GatherCall call{memory.variable(x), memory.variable(indices),
                            memory.output(dtype, {outer, picks, inner})};
      memory.check_everywhere(call, call.y, tensor_of(dtype, call.y.shape, expected));
    }
  }
}

TEST_CASE("a gather refuses an index out of range") {
  Memory memory;
  const Tensor indices(DType::i64, {1000});
  indices.values<std::int64_t>().back() = -5;
  const GatherCall call{memory.output(DType::f32, {1, 4, 100}), memory.variable(indices),
                        memory.output(DType::f32, {1, 1000, 100})};
  for (const auto& engines : back_ends()) {
    CHECK_THROWS_WITH_AS(memory.run(*engines, call),
                         "index -5 is out of range for an axis of size 4", Error);
  }
}

}  // namespace
}  // namespace tenon::detail::test
