// Times causal attention with ALiBi and a soft cap, beside unmasked Attention and plain loops.
//
// usage: attention save FOLDER LENGTH
//        attention time THREADS LENGTH
//        attention memory LENGTH

#include <chrono>
#include <iostream>
#include <thread>

#include "../docs/examples/alibi_attention.hpp"
#include "by_hand/attention_loops.hpp"

using namespace tenon;

namespace {

using Tensors = std::vector<Tensor>;

constexpr std::int64_t heads = 8;
constexpr example::AlibiAttention alibi;

/// The queries, the keys, the values, the slopes and the output's gradient.
Tensors inputs_of(std::int64_t length) {
  const Ints shape{1, heads, length, bench::head_size};
  Tensor slopes(DType::f32, {heads});
  for (float slope = 1; float& each : slopes.values<float>()) each = slope /= 2;
  const auto random = [&](int seed) { return Tensor::random(DType::f32, shape, seed); };
  return {random(1), random(2), random(3), slopes, random(4)};
}

Context compiled(const Tensors& inputs, int threads, bool has_formulas, bool with_gradient) {
  Graph g;
  std::vector<AnyValue> x;
  for (const Tensor& input : inputs) x.push_back(g.input(std::to_string(g.size()), input.type()));
  const AnyValue y = has_formulas ? g.add(alibi, x[0], x[1], x[2], x[3])
                                  : g.value({g.add_node(ops::Attention{}, {x[0], x[1], x[2]})});
  g.output("y", y);
  if (with_gradient) {
    const std::vector<AnyValue> xs(x.begin(), x.begin() + (has_formulas ? 4 : 3));
    for (const AnyValue& each : gradients({y}, xs, {.heads = {x[4]}})) g.output("", each);
  }
  return Context(compile(g, {cpu({threads})}));
}

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Tensor by_loops(const Tensors& inputs, int threads) {
  Tensor y(DType::f32, inputs[0].shape());
  const std::int64_t length = y.shape()[2];
  const auto attend_head = [&](std::int64_t head) {
    const auto at = [&](const Tensor& x) {
      return x.values<float>().data() + head * length * bench::head_size;
    };
    bench::attend_by_loops(at(inputs[0]), at(inputs[1]), at(inputs[2]), at(y), length,
                           inputs[3].values<float>()[head], alibi.cap);
  };
  std::vector<std::jthread> team;
  team.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    team.emplace_back([&, i] {
      for (std::int64_t head = i; head < heads; head += threads) attend_head(head);
    });
  }
  team.clear();
  return y;
}

/// For `attention.py`: the inputs, the output, its four gradients, and the output of the loops.
void save(const Tensors& inputs, const std::filesystem::path& folder) {
  Tensors all = inputs;
  std::ranges::copy(compiled(inputs, 0, true, true).run(inputs), std::back_inserter(all));
  all.push_back(by_loops(inputs, 1));
  for (std::size_t i = 0; i < all.size(); ++i)
    save_tensor(folder / (std::to_string(i) + ".npy"), all[i]);
}

/// For `attention.py`: a line of seconds for the formulas and for unmasked Attention, without and
/// with the gradient, and one for the loops. Each has the first call, compiling included, and the
/// next.
void print_times(const Tensors& inputs, int threads) {
  for (const bool has_formulas : {true, false}) {
    for (const bool with_gradient : {false, true}) {
      std::optional<Context> context;
      std::cout << seconds_of([&] {
        context.emplace(compiled(inputs, threads, has_formulas, with_gradient)).run(inputs);
      }) << ' ' << seconds_of([&] { context->run(inputs); })
                << '\n';
    }
  }
  const double loops = seconds_of([&] { by_loops(inputs, threads); });
  std::cout << loops << ' ' << loops << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  require(words.size() >= 2, "the commands are save, time and memory, and each takes a length");
  const Tensors inputs = inputs_of(std::stoi(words.back()));
  if (words[0] == "save") {
    save(inputs, words[1]);
  } else if (words[0] == "time") {
    print_times(inputs, std::stoi(words[1]));
  } else {
    require(words[0] == "memory", "the commands are save, time and memory");
    std::cout << compiled(inputs, 2, true, true).program().arena_bytes() << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
