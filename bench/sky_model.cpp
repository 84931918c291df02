// Times the sky model's chi-squared against a plain loop nest, and measures its peak memory.
//
// usage: sky_model speed THREADS TURNS [SOURCES TIMES ANTENNAS CHANNELS]
//        sky_model memory
//        sky_model save FOLDER SOURCES TIMES ANTENNAS CHANNELS
//        sky_model time THREADS SOURCES TIMES ANTENNAS CHANNELS

#include "../docs/examples/sky_model.hpp"

#include <chrono>
#include <iostream>
#include <numeric>
#include <thread>

#include <sys/resource.h>

using namespace tenon;

namespace {

using Observation = sky::Observation<Tensor>;
using Matrix = std::array<c128, 4>;

/// Spelt out, since `*` would call a library function in case of infinities.
c128 times(c128 a, c128 b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// Of the baselines from `first` up to `last`, counted over all times.
double plain_chi_squared(const Observation& o, const sky::Sizes& n, std::int64_t first,
                         std::int64_t last) {
  const auto lm = o.lm.values<double>();
  const auto stokes = o.stokes.values<double>();
  const auto gains = o.gains.values<c128>();
  const auto uvw = o.uvw.values<double>();
  const auto frequency = o.frequency.values<double>();
  const auto data = o.data.values<c128>();
  const auto weights = o.weights.values<double>();
  const auto flags = o.flags.values<bool>();
  std::vector<Matrix> brightness;
  for (std::int64_t s = 0; s < n.sources; ++s) {
    const double* iquv = &stokes[4 * s];
    brightness.push_back(
        {iquv[0] + iquv[1], c128(iquv[2], iquv[3]), c128(iquv[2], -iquv[3]), iquv[0] - iquv[1]});
  }

  double total = 0;
  std::vector<double> delays(n.sources);
  for (std::int64_t row = first; row < last; ++row) {
    for (std::int64_t s = 0; s < n.sources; ++s) {
      const double l = lm[2 * s];
      const double m = lm[2 * s + 1];
      const double path = uvw[3 * row] * l + uvw[3 * row + 1] * m +
                          uvw[3 * row + 2] * (std::sqrt(1 - l * l - m * m) - 1);
      delays[s] = -2 * std::numbers::pi * path / 299792458;
    }
    const std::int64_t p = row / n.baselines() * n.antennas + o.p.values<std::int32_t>()[row];
    const std::int64_t q = row / n.baselines() * n.antennas + o.q.values<std::int32_t>()[row];
    for (std::int64_t f = 0; f < n.channels; ++f) {
      Matrix sum{};
      for (std::int64_t s = 0; s < n.sources; ++s) {
        const c128 phase = std::polar(1.0, delays[s] * frequency[f]);
        for (int k = 0; k < 4; ++k) sum[k] += times(phase, brightness[s][k]);
      }
      const c128* left = &gains[4 * (p * n.channels + f)];
      const c128* right = &gains[4 * (q * n.channels + f)];
      for (std::int64_t i = 0; i < 2; ++i) {
        const c128 a = times(left[2 * i], sum[0]) + times(left[2 * i + 1], sum[2]);
        const c128 b = times(left[2 * i], sum[1]) + times(left[2 * i + 1], sum[3]);
        for (std::int64_t j = 0; j < 2; ++j) {
          const std::int64_t k = 4 * (row * n.channels + f) + 2 * i + j;
          const c128 miss =
              times(a, std::conj(right[2 * j])) + times(b, std::conj(right[2 * j + 1])) - data[k];
          if (!flags[k])
            total += weights[k] * (miss.real() * miss.real() + miss.imag() * miss.imag());
        }
      }
    }
  }
  return total;
}

double plain_chi_squared(const Observation& o, const sky::Sizes& n, int threads) {
  const std::int64_t rows = n.times * n.baselines();
  std::vector<double> parts(threads);
  std::vector<std::jthread> team;
  team.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    team.emplace_back([&, i] {
      parts[i] = plain_chi_squared(o, n, rows * i / threads, rows * (i + 1) / threads);
    });
  }
  team.clear();
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

/// With the fluxes off, so that there is something to sum.
Observation misfit(const sky::Sizes& n) {
  Observation o = sky::simulate(n);
  for (double& flux : o.stokes.values<double>()) flux *= 1.1;
  return o;
}

Context compiled(const Observation& o, int threads, bool with_gradient) {
  Graph g;
  g.output("chi2", sky::chi_squared(sky::inputs_for(g, o)));
  if (with_gradient) g = gradient({.with_respect_to = {"lm", "stokes", "gains"}})(g);
  return Context(compile(g, {cpu({threads})}));
}

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

bool compare_speed(const sky::Sizes& n, int threads, int turns) {
  const Observation o = misfit(n);
  Context context = compiled(o, threads, false);
  bool agree = true;
  for (int turn = 0; turn < turns; ++turn) {
    double ours = 0;
    double plain = 0;
    const double own_time = seconds_of([&] { ours = context.run(o.all())[0].values<double>()[0]; });
    const double plain_time = seconds_of([&] { plain = plain_chi_squared(o, n, threads); });
    const double error = std::abs(ours / plain - 1);
    agree = agree && error < 1e-9;
    std::cout << threads << " threads: loops " << plain_time << " s, Tenon " << own_time
              << " s, ratio " << plain_time / own_time << ", error " << error << '\n'
              << std::flush;
  }
  return agree;
}

void measure_memory(const sky::Sizes& n) {
  const Observation o = misfit(n);
  Context context = compiled(o, 0, true);
  const double time = seconds_of([&] { context.run(o.all()); });
  std::int64_t inputs = 0;
  for (const Tensor& input : o.all()) inputs += input.byte_size();
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  constexpr std::int64_t mega = 1'000'000;
  std::cout << "chi2 and its gradient: " << time << " s, peak " << usage.ru_maxrss * 1024 / mega
            << " MB, inputs " << inputs / mega << " MB, visibilities " << o.data.byte_size() / mega
            << " MB, arena " << context.program().arena_bytes() / mega << " MB\n";
}

/// For `sky_model.py`: the inputs, then chi2 and its gradients.
void save(const sky::Sizes& n, const std::filesystem::path& folder) {
  const Observation o = misfit(n);
  std::vector<Tensor> all = o.all();
  std::ranges::copy(compiled(o, 0, true).run(o.all()), std::back_inserter(all));
  for (std::size_t i = 0; i < all.size(); ++i)
    save_tensor(folder / (std::to_string(i) + ".npy"), all[i]);
}

/// For `sky_model.py`: the seconds of chi2, without and with its gradient.
void print_times(const sky::Sizes& n, int threads) {
  const Observation o = misfit(n);
  for (const bool with_gradient : {false, true}) {
    Context context = compiled(o, threads, with_gradient);
    context.run(o.all());
    std::cout << seconds_of([&] { context.run(o.all()); }) << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto number = [&](std::size_t i) { return std::stoi(words.at(i)); };
  const std::size_t count = words.size();
  const sky::Sizes sizes = count > 4 ? sky::Sizes{number(count - 4), number(count - 3),
                                                  number(count - 2), number(count - 1)}
                                     : sky::Sizes{100, 50, 64, 128};
  const std::string command = words.empty() ? "" : words[0];
  if (command == "speed") return compare_speed(sizes, number(1), number(2)) ? 0 : 1;
  if (command == "memory") {
    measure_memory(sizes);
  } else if (command == "save") {
    save(sizes, words.at(1));
  } else {
    require(command == "time", "the commands are speed, memory, save and time");
    print_times(sizes, number(1));
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
