/// The special functions against the C and C++ libraries in long double. The bounds are those that
/// `docs/numerics.md` states.

#include <cfloat>
#include <numbers>
#include <random>

#include <tenon/ops/numerics/special.hpp>

#include "support/apply.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using Exact = std::function<long double(long double)>;

/// Sums the series that defines it, which holds for negative x too.
long double polygamma_by_series(int n, long double x) {
  constexpr int terms = 200;
  const long double z = x + terms;
  long double sum = 0;
  for (int j = 0; j < terms; ++j) sum += std::pow(x + j, -n - 1);
  // Euler and Maclaurin's formula gives the rest.
  sum += (n == 0 ? -std::log(z) : std::pow(z, -n) / n) + std::pow(z, -n - 1) / 2;
  long double rising = n + 1;
  for (int k = 1; const long double divisor : {12.0L, -720.0L, 30240.0L, -1209600.0L}) {
    sum += rising * std::pow(z, -n - 2 * k) / divisor;
    rising *= (n + 2 * k) * (n + 2 * k + 1);
    ++k;
  }
  return (n % 2 == 1 ? 1 : -1) * std::tgamma(n + 1.0L) * sum;
}

long double erfinv_by_bisection(long double y) {
  const long double a = std::abs(y);
  long double low = a / 2;
  long double high = 7 * a;
  for (int i = 0; i < 70; ++i) {
    const long double middle = (low + high) / 2;
    const bool is_below = a < 0.5L ? std::erf(middle) < a : std::erfc(middle) > 1 - a;
    (is_below ? low : high) = middle;
  }
  return std::copysign(low, y);
}

Exact exact_polygamma(int n) {
  return [n](long double x) { return polygamma_by_series(n, x); };
}
Exact exact_i(int n, bool scaled) {
  return [=](long double x) {
    const long double a = std::abs(x);
    return (x < 0 && n == 1 ? -1 : 1) * std::cyl_bessel_il(n, a) * std::exp(scaled ? -a : 0);
  };
}
Exact exact_k(int n, bool scaled) {
  return [=](long double x) { return std::cyl_bessel_kl(n, x) * std::exp(scaled ? x : 0); };
}

std::vector<double> points_between(double low, double high) {
  std::mt19937_64 random(1);
  const auto fraction = [&] { return static_cast<double>(random() >> 11U) * 0x1p-53; };
  std::vector<double> points(600);
  for (std::size_t i = 0; i < points.size(); ++i) {
    // A third are even, and the others crowd towards one end each.
    const double share = i % 3 == 0 ? fraction() : std::pow(fraction(), 4) + 1e-6;
    points[i] = i % 3 == 2 ? high - share * (high - low) : low + share * (high - low);
  }
  return points;
}

struct Accuracy {
  Op op;
  Exact exact;
  std::vector<double> points;
  /// In units of epsilon times the result, or times `floor` where that is larger.
  double bound;
  Exact floor = [](long double /*x*/) { return 0; };
  int derivatives = 0;
};

void check_accuracy(const Accuracy& each) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const bool is_single = dtype == DType::f32;
    const Tensor x = doubles(each.points).cast(dtype);
    Graph g;
    const AnyValue input = g.input("x", x.type());
    AnyValue y = g.value({g.add_node(each.op, {input})});
    for (int i = 0; i < each.derivatives; ++i) y = gradients({y}, {input})[0];
    g.output("y", y);
    const std::vector<double> points = x.to_vector<double>();
    const std::vector<double> tuned = run(g, {x})[0].to_vector<double>();
    const std::vector<double> portable = run_reference(g, {x})[0].to_vector<double>();
    long double worst = 0;
    double where = 0;
    for (std::size_t i = 0; i < points.size(); ++i) {
      const long double exact = each.exact(points[i]);
      if (!(std::abs(exact) < (is_single ? FLT_MAX : DBL_MAX))) continue;
      const long double unit = std::max<long double>({std::abs(exact), each.floor(points[i]),
                                                      is_single ? FLT_MIN : DBL_MIN}) *
                               (is_single ? FLT_EPSILON : DBL_EPSILON);
      for (const double found : {tuned[i], portable[i]}) {
        const long double error = std::isnan(found) ? HUGE_VALL : std::abs(found - exact) / unit;
        if (error > worst) std::tie(worst, where) = std::pair(error, points[i]);
      }
    }
    INFO(to_string(g[1]), " in ", to_string(dtype), " at ", where, ", derivative ",
         each.derivatives);
    CHECK(worst <= each.bound);
  }
}

long double at_least_one(long double /*x*/) { return 1; }
/// J and Y swing between about plus and minus this.
long double amplitude(long double x) {
  return std::abs(x) < 0.5L ? 0 : std::sqrt(0.64L / std::abs(x));
}

TEST_CASE("the gamma functions are as accurate as stated") {
  const Exact lgamma = [](long double x) { return std::lgamma(x); };
  for (const auto& [low, high] : {std::pair{0.0, 1.0}, {1, 2}, {2, 12}, {12, 1e30}}) {
    const std::vector<double> points = points_between(low, high);
    check_accuracy({LogGamma{}, lgamma, points, 8});
    check_accuracy({Polygamma{}, exact_polygamma(0), points, 8, at_least_one});
    for (const int n : {1, 2, 7, 20}) {
      check_accuracy({Polygamma{n}, exact_polygamma(n), points, 8.0 + n});
    }
  }
  const std::vector<double> negative = points_between(-9.9, -0.01);
  check_accuracy({LogGamma{}, lgamma, negative, 16, at_least_one});
  for (const int n : {0, 1, 2, 7, 20}) {
    const Exact nearest_pole = [n](long double /*x*/) { return std::tgamma(n + 1.0L) * (2 << n); };
    check_accuracy({Polygamma{n}, exact_polygamma(n), negative, 8.0 + 2 * n, nearest_pole});
  }
}

TEST_CASE("erfc and erfinv are as accurate as stated") {
  for (const auto& [low, high] : {std::pair{-7.0, 0.0}, {0, 9}, {9, 27}}) {
    check_accuracy(
        {Erfc{}, [](long double x) { return std::erfc(x); }, points_between(low, high), 8});
  }
  std::vector<double> points = points_between(0, 0.99999);
  for (double gap = 0.5; gap >= 0x1p-53; gap *= 0.7) points.insert(points.end(), {gap - 1, gap});
  std::erase_if(points, [](double x) { return x == -1; });
  const Exact exact = [](long double y) { return y == -1 ? -HUGE_VALL : erfinv_by_bisection(y); };
  check_accuracy({ErfInv{}, exact, points, 8});
}

TEST_CASE("the Bessel functions are as accurate as stated") {
  for (const int n : {0, 1}) {
    const Exact j = [n](long double x) { return jnl(n, x); };
    const Exact y = [n](long double x) { return ynl(n, x); };
    for (const auto& [low, high] : {std::pair{0.0, 4.0}, {4, 50}, {50, 1e9}}) {
      check_accuracy({BesselJ{n}, j, points_between(low, high), 16, amplitude});
      check_accuracy({BesselJ{n}, j, points_between(-high, -low), 16, amplitude});
      check_accuracy({BesselY{n}, y, points_between(low, high), 16, amplitude});
    }
    for (const bool scaled : {false, true}) {
      for (const auto& [low, high] : {std::pair{0.0, 2.0}, {2, 8}, {8, 713}}) {
        check_accuracy({BesselI{n, scaled}, exact_i(n, scaled), points_between(-high, -low), 8});
        check_accuracy({BesselK{n, scaled}, exact_k(n, scaled), points_between(low, high), 16});
      }
    }
  }
}

TEST_CASE("derivatives of special functions obey their identities") {
  const Exact steepness = [](long double x) {
    return 2 / std::sqrt(std::numbers::pi_v<long double>) * std::exp(-x * x);
  };
  const auto check = [](const Op& op, int order, const Exact& exact, double low, double high) {
    std::vector<double> points = points_between(low, high);
    // Branches meet at these.
    for (double seam = -8.5; seam < 9; seam += 0.5) {
      if (low < seam && seam < high) points.push_back(seam);
    }
    const double bound = std::array{0, 64, 2048, 65536}[order];
    check_accuracy({op, exact, points, bound, at_least_one, order});
  };
  for (const int order : {1, 2, 3}) {
    check(LogGamma{}, order, exact_polygamma(order - 1), 0, 20);
    check(LogGamma{}, order, exact_polygamma(order - 1), -2.99, -2.01);
    check(Polygamma{}, order, exact_polygamma(order), 0, 20);
  }
  check(Erfc{}, 1, [&](long double x) { return -steepness(x); }, -5, 9);
  check(Erfc{}, 2, [&](long double x) { return 2 * x * steepness(x); }, -5, 9);
  check(
      ErfInv{}, 1, [&](long double y) { return 1 / steepness(erfinv_by_bisection(y)); }, -0.9999,
      0.9999);
  check(BesselJ{}, 1, [](long double x) { return -j1l(x); }, -30, 30);
  check(BesselJ{}, 2, [](long double x) { return (jnl(2, x) - j0l(x)) / 2; }, -30, 30);
  check(BesselJ{1}, 1, [](long double x) { return (j0l(x) - jnl(2, x)) / 2; }, -30, 30);
  check(BesselJ{}, 3, [](long double x) { return (3 * j1l(x) - jnl(3, x)) / 4; }, -30, 30);
  check(BesselY{}, 1, [](long double x) { return -y1l(x); }, 0, 30);
  check(BesselI{}, 1, exact_i(1, false), -30, 30);
  check(
      BesselI{}, 2,
      [](long double x) {
        return (std::cyl_bessel_il(0, std::abs(x)) + std::cyl_bessel_il(2, std::abs(x))) / 2;
      },
      -30, 30);
  check(BesselK{}, 1, [](long double x) { return -std::cyl_bessel_kl(1, x); }, 0, 30);
}

TEST_CASE("special functions have their limits at poles and infinities, and pass NaN on") {
  constexpr double inf = HUGE_VAL;
  const std::vector<std::pair<Op, std::vector<double>>> limits{
      {LogGamma{}, {inf, inf, inf, inf}},     {Polygamma{}, {NAN, NAN, -inf, inf}},
      {Polygamma{1}, {NAN, inf, inf, 0}},     {BesselY{}, {NAN, NAN, -inf, 0}},
      {BesselY{1}, {NAN, NAN, -inf, 0}},      {BesselK{}, {NAN, NAN, inf, 0}},
      {BesselK{1, true}, {NAN, NAN, inf, 0}}, {ErfInv{}, {NAN, -inf, 0, NAN}}};
  const std::vector<std::pair<Op, std::vector<double>>> of_the_entire{
      {Erfc{}, {2, 1, 0}},        {BesselJ{}, {0, 1, 0}},       {BesselJ{1}, {0, 0, 0}},
      {BesselI{}, {inf, 1, inf}}, {BesselI{1}, {-inf, 0, inf}}, {BesselI{0, true}, {0, 1, 0}}};
  for (const DType dtype : {DType::f32, DType::f64}) {
    const auto check = [&](const Op& op, std::vector<double> x, std::vector<double> y) {
      INFO(std::string(op.name()), " in ", to_string(dtype));
      x.push_back(NAN);
      y.push_back(NAN);
      check_close({applied(op, {doubles(x).cast(dtype)})}, {doubles(y).cast(dtype)}, 0);
    };
    for (const auto& [op, y] : limits) check(op, {-inf, -1, 0, inf}, y);
    for (const auto& [op, y] : of_the_entire) check(op, {-inf, 0, inf}, y);
    check(LogGamma{}, {1, 2}, {0, 0});
  }
}

struct LogFactorials {
  static constexpr auto sig =
      signature({.name = "LogFactorials", .inputs = {"x: f64[n]"}, .outputs = {"y: f64[n]"}});
  auto element(auto index, auto x) const { return x(index[0]) + math::lgamma(index[0] + 1); }
};

TEST_CASE("special functions take positions, plain numbers and the values of a graph") {
  check_gives(LogFactorials{}, {doubles({0, 0, 0, 0})}, doubles({0, 0, std::log(2), std::log(6)}));
  // These are SciPy's.
  CHECK(math::polygamma(3, 0.25) == doctest::Approx(1538.782144009189).epsilon(1e-14));
  CHECK(math::k1e(30) == doctest::Approx(0.2316541293777118).epsilon(1e-14));
  CHECK(math::erfinv(0.75F) == doctest::Approx(0.8134198475976184).epsilon(1e-7));
  CHECK_ERROR(math::polygamma(21, 1.0), "orders from 0 to 20");

  Graph g;
  const Value<double> y = math::i1e(g.input<double>("x", {1}));
  g.output("y", y);
  CHECK(outline(g) == "BesselI");
  check_close(run(g, {doubles({-2.5})}), {doubles({-0.20658464953126654})}, 1e-15);
}

}  // namespace
}  // namespace tenon::test
