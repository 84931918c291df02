// Times built-in operators against the same work written as bodies, and prints a Markdown table.

#include <chrono>
#include <iomanip>
#include <iostream>

#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

struct RowSoftmax {
  static constexpr auto sig =
      signature({.name = "RowSoftmax", .inputs = {"x: f32[n, m]"}, .outputs = {"y: f32[n, m]"}});
  auto element(auto index, auto x) const {
    const auto powers = math::exp(x.row(index[0]) - math::max_over(x.row(index[0])));
    return powers(index[1]) * (1 / math::sum(powers));
  }
};

struct RowNorm {
  static constexpr auto sig =
      signature({.name = "RowNorm", .inputs = {"x: f32[n, m]"}, .outputs = {"y: f32[n, m]"}});
  auto element(auto index, auto x) const {
    const auto centred = x.row(index[0]) - math::sum(x.row(index[0])) / x.extent(1);
    return centred(index[1]) * math::rsqrt(math::dot(centred, centred) / x.extent(1) + 1e-5);
  }
};

struct RunningTotal {
  static constexpr auto sig =
      signature({.name = "RunningTotal", .inputs = {"x: f32[n, m]"}, .outputs = {"y: f32[n, m]"}});
  int axis = 0;
  static constexpr auto attrs = fields(field("axis", &RunningTotal::axis));
  auto element(auto index, auto x) const {
    return math::scan(index.at(axis), 0,
                      [&](auto total) { return total + x(index[0], index[1]).cast(DType::f64); });
  }
};

struct AddRows {
  static constexpr auto sig =
      signature({.name = "AddRows",
                 .inputs = {"x: f32[n, d]", "updates: f32[m, d]", "rows: i64[m, 1]"},
                 .outputs = {"y: f32[n, d]"}});
  void scatter(auto x, auto updates, auto rows, auto y) const {
    math::for_each(x.extent(0), [&](auto i) { y.row(i) += x.row(i); });
    math::for_each(rows.extent(0), [&](auto i) { y.row(rows(i, 0)) += updates.row(i); });
  }
};

auto bilinear(auto pixel, auto y, auto x) {
  const auto [i, j] = std::pair{math::floor_index(y), math::floor_index(x)};
  const auto [u, v] = std::pair{y - math::floor(y), x - math::floor(x)};
  return (1 - u) * (1 - v) * pixel(i, j) + (1 - u) * v * pixel(i, j + 1) +
         u * (1 - v) * pixel(i + 1, j) + u * v * pixel(i + 1, j + 1);
}

struct Bilinear {
  static constexpr auto sig = signature({.name = "Bilinear",
                                         .inputs = {"x: f32[n, c, h, w]", "grid: f32[n, p, q, 2]"},
                                         .outputs = {"y: f32[n, c, p, q]"}});
  auto element(auto index, auto x, auto grid) const {
    const auto [n, c, p, q] = index;
    const auto at = [&](int axis) {
      return ((grid(n, p, q, 3 - axis) + 1) * x.extent(axis) - 1) / 2;
    };
    return bilinear([&](auto i, auto j) { return x.zero_padded(2, 3)(n, c, i, j); }, at(2), at(3));
  }
};

/// For regions inside the image, with two samples along each side of a bin.
struct AlignedBins {
  static constexpr auto sig = signature({.name = "AlignedBins",
                                         .inputs = {"x: f32[n, c, h, w]", "regions: f32[r, 5]"},
                                         .outputs = {"y: f32[r, c, 7, 7]"}});
  auto element(auto index, auto x, auto regions) const {
    const auto [r, c, p, q] = index;
    const auto at = [&](int edge, auto bin, auto sample) {
      const auto size = (regions(r, edge + 2) - regions(r, edge)) / 7;
      return regions(r, edge) - 0.5 + size * bin + size / 4 * (2 * sample + 1);
    };
    const auto pixel = [&](auto i, auto j) {
      return x.clamped(2, 3)(math::floor_index(regions(r, 0)), c, i, j);
    };
    return math::sum(math::array(
               2, 2, [&](auto a, auto b) { return bilinear(pixel, at(2, p, a), at(1, q, b)); })) /
           4;
  }
};

struct WindowMaximum {
  static constexpr auto sig = signature({.name = "WindowMaximum",
                                         .inputs = {"x: f32[n, 2 * h + 1, 2 * w + 1, c]"},
                                         .outputs = {"y: f32[n, h, w, c]"}});
  auto element(auto index, auto x) const {
    const auto [n, i, j, c] = index;
    return math::max_over(3, [&](auto a) {
      return math::max_over(3, [&](auto b) { return x(n, 2 * i + a, 2 * j + b, c); });
    });
  }
};

struct Timed {
  Context context;
  std::vector<Tensor> results;
  double least = HUGE_VAL;
};

Timed prepared(const Op& op, const std::vector<Tensor>& inputs, bool differentiates) {
  Graph g;
  std::vector<AnyValue> values;
  for (const Tensor& input : inputs)
    values.push_back(g.input("x" + std::to_string(g.size()), input.type()));
  const AnyValue y = g.value({g.add_node(op, values)});
  g.output("y", differentiates ? gradients({y * y}, {values[0]})[0] : y);
  Context context(compile(g, {cpu({.threads = 1})}));
  std::vector<Tensor> results = context.run(inputs);
  return {std::move(context), std::move(results)};
}

void compare(const std::string& name, const Op& builtin, const Op& body,
             const std::vector<Tensor>& inputs, bool differentiates = false) {
  std::array both{prepared(builtin, inputs, differentiates),
                  prepared(body, inputs, differentiates)};
  for (int turn = 0; turn < 5; ++turn) {
    for (Timed& each : both) {
      const auto start = std::chrono::steady_clock::now();
      each.context.run(inputs, each.results);
      each.least = std::min(each.least, std::chrono::duration<double, std::milli>(
                                            std::chrono::steady_clock::now() - start)
                                            .count());
    }
  }
  const auto is_near = [](float a, float b) { return std::abs(a - b) <= 1e-4 * (1 + std::abs(a)); };
  require(std::ranges::equal(both[0].results[0].values<float>(), both[1].results[0].values<float>(),
                             is_near),
          name, " differs");
  std::cout << std::setprecision(3) << "| " << name << " | " << both[0].least << " | "
            << both[1].least << " |\n"
            << std::flush;
}

}  // namespace

int main() try {
  const auto random = [](const Ints& shape, double scale = 1) {
    return Tensor::random(DType::f32, shape, 1, scale);
  };
  const Tensor rows = random({1024, 768});
  Tensor targets(DType::i64, {8192, 1});
  for (std::int64_t i = 0; i < targets.size(); ++i)
    targets.values<std::int64_t>()[i] = i * 7919 % 1024;
  Tensor regions(DType::f32, {100, 5});
  for (std::int64_t i = 0; i < regions.size(); ++i)
    regions.values<float>()[i] =
        static_cast<float>(i % 5 == 0 ? 0 : i * 7 % 19 + (i % 5 < 3 ? 1 : 25));

  std::cout << "| Work | Built-in, ms | Body, ms |\n|---|---|---|\n";
  compare("`Softmax`", ops::Softmax{}, RowSoftmax{}, {rows});
  compare("`LayerNorm`", ops::LayerNorm{}, RowNorm{}, {rows});
  compare("`CumSum` down columns", ops::CumSum{0}, RunningTotal{0}, {rows});
  compare("`CumSum` along rows", ops::CumSum{1}, RunningTotal{1}, {rows});
  compare("`ScatterND`, adding", ops::ScatterND{ops::ScatterReduction::add}, AddRows{},
          {random({1024, 128}), random({8192, 128}), targets});
  compare("`GridSample`", ops::GridSample{}, Bilinear{},
          {random({1, 32, 128, 128}), random({1, 128, 128, 2}, 0.5)});
  compare("`GridSample`, 3 channels", ops::GridSample{}, Bilinear{},
          {random({1, 3, 512, 512}), random({1, 512, 512, 2}, 0.5)});
  const ops::RoiAlign align{.height = 7, .width = 7, .samples = 2};
  compare("`RoiAlign`", align, AlignedBins{}, {random({1, 256, 50, 50}), regions});
  compare("Its gradient", align, AlignedBins{}, {random({1, 256, 50, 50}), regions}, true);
  const ops::MaxPool pool{.kernel = {3, 3}, .strides = {2, 2}, .channels = ops::Channels::last};
  compare("The gradient of `MaxPool`", pool, WindowMaximum{}, {random({4, 113, 113, 64})}, true);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
