#include <tenon/core/list.hpp>

namespace tenon::detail {

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a size overflows: ", a, " + ", b);
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  require(!__builtin_mul_overflow(a, b, &result), "a size overflows: ", a, " * ", b);
  return result;
}

std::int64_t product(const Ints& sizes) {
  std::int64_t result = 1;
  for (const std::int64_t size : sizes) result = checked_multiply(result, size);
  return result;
}

Ints iota(int count) {
  Ints values;
  for (int i = 0; i < count; ++i) values.push_back(i);
  return values;
}

}  // namespace tenon::detail
