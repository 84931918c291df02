#include <tenon/ops/indexing.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/rearrangement.hpp>

#include "support/apply.hpp"

namespace tenon::test {
namespace {

using namespace ops;

Tensor table() { return floats({2, 3}, {1, 2, 3, 4, 5, 6}); }

TEST_CASE("gathers count negative indices from the end of their own axis") {
  check_gives(GatherElements{0}, {table(), integers({1, 2}, {-1, 0})}, floats({1, 2}, {4, 2}));
  check_gives(GatherND{}, {table(), integers({2, 2}, {1, -1, -2, 1})}, floats({2}, {6, 2}));
  check_gives(GatherND{1}, {table(), integers({2, 1}, {-1, 0})}, floats({2}, {3, 4}));
}

TEST_CASE("an index is checked against its own axis, even where it would land inside the tensor") {
  const Tensor update = floats({1}, {9});
  const Tensor beyond = integers({1, 2}, {0, 3});
  CHECK_ERROR(applied(GatherElements{1}, {table(), beyond}), "index 3 is out of range");
  CHECK_ERROR(applied(GatherND{}, {table(), beyond}), "index 3 is out of range");
  CHECK_ERROR(applied(ScatterND{}, {table(), update, beyond}), "index 3 is out of range");
  CHECK_ERROR(applied(ScatterRows{}, {table(), table(), integers({2}, {0, 2})}), "index 2 is out");
  for (const std::int64_t bad : {-1, 4}) {
    const Tensor numbers = integers({2}, {0, bad});
    CHECK_ERROR(applied(ReverseSequence{1, 0}, {table(), numbers}), "out of range");
    CHECK_ERROR(applied(TensorScatter{1}, {table(), floats({2, 1}, {0, 0}), numbers}),
                "out of range");
  }
}

TEST_CASE("repeated indices meet by the reduction") {
  const auto check = [](ScatterReduction reduction, std::int64_t expected) {
    check_gives(ScatterElements{0, reduction},
                {integers({2}, {7, 2}), integers({2}, {-9, 3}), integers({2}, {1, -1})},
                integers({2}, {7, expected}));
  };
  check(ScatterReduction::none, 3);
  check(ScatterReduction::add, -4);
  check(ScatterReduction::mul, -54);
  check(ScatterReduction::min, -9);
  check(ScatterReduction::max, 3);
  check(ScatterReduction::mean, -2);
}

TEST_CASE("a scattered product has a gradient where a factor is zero") {
  const Tensors inputs{floats({2}, {2, 3}), floats({4}, {0, 5, 0, 0}), integers({4}, {0, 0, 1, 1})};
  check_close({slope(ScatterElements{0, ScatterReduction::mul}, inputs, 1)},
              {floats({4}, {10, 0, 0, 0})});
}

TEST_CASE("a circular cache wraps around") {
  check_gives(TensorScatter{1, TensorScatter::Mode::circular},
              {table(), floats({2, 2}, {-1, -2, -3, -4}), integers({2}, {5, 1})},
              floats({2, 3}, {-2, 2, -1, 4, -3, -4}));
}

TEST_CASE("OneHot leaves an index out of range all off") {
  const Tensors inputs{floats({2}, {0, 1}), integers({3}, {-1, 2, -3})};
  check_gives(OneHot{2}, inputs, floats({3, 2}, {0, 1, 0, 0, 0, 0}));
  check_gives(OneHot{.depth = 2, .wraps = false}, inputs, Tensor(DType::f32, {3, 2}));
}

TEST_CASE("Det exchanges rows, and survives a column of zeros") {
  check_gives(Det{}, {floats({2, 3, 3}, {0, 0, 2, 0, 3, 0, 4, 0, 1, 0, 1, 2, 0, 3, 4, 0, 5, 7})},
              floats({2}, {-24, 0}));
}

}  // namespace
}  // namespace tenon::test
