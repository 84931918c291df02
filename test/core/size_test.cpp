#include <random>

#include "core/size_table.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

struct Symbols {
  std::shared_ptr<detail::SizeTable> table = std::make_shared<detail::SizeTable>();
  Size m = table->input_size("m", 6);
  Size n = table->input_size("n", 8);
  detail::SizeValues values;

  bool admits(std::int64_t of_m, std::int64_t of_n) {
    return table->admits([&](int i) { return i == 0 ? of_m : of_n; }, values);
  }
};

TEST_CASE_FIXTURE(Symbols, "equal polynomials have one form, and need no guard") {
  CHECK(same_size((m + n) * (m - n), m * m - n * n));
  CHECK(same_size(384 * m * n / (12 * m), 32 * n));
  CHECK(same_size((3 * m + 3 * n) / (m + n), 3));
  CHECK(same_size((n + 3) / 2, (n + 1) / 2 + 1));
  CHECK(same_size(min(n, INT64_MAX), n));
  CHECK(n + 1 > 0);
  CHECK(n != -1);
  CHECK(to_string(2 * n - m * n + 1) == "2*n-m*n+1");
  CHECK(admits(0, 1));
}

TEST_CASE_FIXTURE(Symbols, "a comparison is answered from the examples, and becomes a guard") {
  CHECK(same_size(min(n, 512), n));
  CHECK(admits(1, 512));
  CHECK(!admits(1, 513));
  CHECK(!same_size(n, m + 2));
  CHECK(n == m + 2);
  CHECK(same_size(n * n, m * m + 4 * m + 4));
  CHECK(admits(0, 2));
  CHECK(!admits(6, 9));
}

TEST_CASE_FIXTURE(Symbols, "a size that depends on data settles only what algebra does") {
  const Size count = table->read_size();
  CHECK(count + 1 > 0);
  CHECK(!is_at_least(count, n));
  CHECK_THROWS_AS((void)(count == n), NotKnown);
  const Shape both = broadcast({count}, {n});
  CHECK(same_sizes(broadcast(both, {count}), both));
  REQUIRE(admits(2, 1));
  CHECK(detail::evaluate(both, values) == Ints{0});
  REQUIRE(admits(2, 3));
  CHECK_ERROR(detail::evaluate(both, values), "do not broadcast");
}

TEST_CASE_FIXTURE(Symbols, "sizes that overflow fail the guards") {
  CHECK(m * n >= 7);
  CHECK(!admits(INT64_MAX / 2, 3));
}

TEST_CASE("an expression equals its arithmetic wherever the guards hold") {
  std::mt19937_64 random(1);
  int admitted = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<std::array<std::uint64_t, 3>> steps(8);
    for (auto& step : steps) std::ranges::generate(step, std::ref(random));
    const auto compute = [&](const Size& m, const Size& n) {
      std::vector<Size> all{m, n, 2, -3};
      for (const auto& [kind, first, second] : steps) {
        const Size a = all[first % all.size()];
        const Size b = all[second % all.size()];
        const Size divisor = kind % 16 < 8 ? Size(kind % 5 + 1) : b * b + 1;
        const std::array<std::function<Size()>, 7> results{[&] { return a + b; },
                                                           [&] { return a - b; },
                                                           [&] { return a * all[second % 4]; },
                                                           [&] { return a / divisor; },
                                                           [&] { return a % divisor; },
                                                           [&] { return min(a, b); },
                                                           [&] { return Size(a == b ? 1 : 5); }};
        all.push_back(results[kind % results.size()]());
      }
      return all;
    };
    Symbols symbols;
    const std::vector<Size> open = compute(symbols.m, symbols.n);
    REQUIRE(symbols.admits(6, 8));
    for (int sizes = 0; sizes < 100; ++sizes) {
      if (!symbols.admits(sizes / 10, sizes % 10)) continue;
      ++admitted;
      const auto value = [&](const Size& size) { return detail::evaluate(size, symbols.values); };
      REQUIRE(std::ranges::equal(open, compute(sizes / 10, sizes % 10), {}, value, &Size::value));
    }
  }
  CHECK(admitted > 10'000);
}

}  // namespace
}  // namespace tenon::test
