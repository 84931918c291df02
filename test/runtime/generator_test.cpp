#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/generator.hpp>
#include <tenon/runtime/model.hpp>

#include "runtime/decoders.hpp"
#include "runtime/decoding/sampler.hpp"
#include "support/allocations.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;
TEST_CASE(
    "each step gives the logits of a run on the whole sequence, however the cache is spelled") {
  for (const Spelling spelling : {Spelling::concat, Spelling::masked, Spelling::attention,
                                  Spelling::grouped, Spelling::reversed}) {
    INFO(static_cast<int>(spelling));
    const Graph g = decoder(spelling);
    Generator generator(g, {.capacity = 12});
    Tokens tokens{3, 1, 4};
    std::int64_t next = generator.prompt(tokens);
    for (int step = 0; step < 3; ++step) {
      const Tensor expected = logits_after(g, tokens);
      check_logits(generator, expected);
      const std::span values = expected.values<float>();
      CHECK(next == std::ranges::max_element(values) - values.begin());
      tokens.push_back(next);
      next = generator.step(next);
    }
    CHECK(generator.program().plan_count() == 1);
    const bool copies_cache = to_string(generator.program()).find("ReadSteps") != std::string::npos;
    CHECK(copies_cache == (spelling == Spelling::reversed));
  }
}

TEST_CASE("no step allocates, however the cache is spelled") {
  for (const Spelling spelling :
       {Spelling::concat, Spelling::attention, Spelling::grouped, Spelling::reversed}) {
    for (const bool has_encoder : {false, true}) {
      INFO(static_cast<int>(spelling), has_encoder);
      const Graph g = decoder(spelling, has_encoder);
      NamedTensors others;
      if (has_encoder) others["encoder_hidden_states"] = Tensor::random(DType::f32, {1, 9, 16}, 1);
      Generator generator(g, {.capacity = 300});
      generator.set_inputs(others);
      Tokens tokens{3, 1, 4};
      tokens.reserve(300);
      std::int64_t next = generator.prompt(tokens);
      const std::int64_t before = allocation_count();
      while (tokens.size() < 300) next = generator.step(tokens.emplace_back(next));
      const std::int64_t allocations = allocation_count() - before;
      CHECK(allocations == 0);
      check_logits(generator, logits_after(g, tokens, others));
    }
  }
}

TEST_CASE("a long prompt runs in pieces, and a sequence can be rewound") {
  const Graph g = decoder(Spelling::concat);
  Generator generator(g, {.capacity = 300});
  Tokens tokens(290);
  for (std::size_t i = 0; i < tokens.size(); ++i)
    tokens[i] = static_cast<std::int64_t>(i * i % vocabulary);
  generator.prompt(tokens);
  check_logits(generator, logits_after(g, tokens));

  generator.rewind(2);
  generator.prompt(Tokens{9, 8});
  check_logits(generator, logits_after(g, {0, 1, 9, 8}));
  generator.reset();
  generator.step(5);
  check_logits(generator, logits_after(g, {5}));
  CHECK(generator.length() == 1);
  CHECK_ERROR(generator.rewind(2), "cannot be rewound to 2");
}

TEST_CASE("a refused token leaves the sequence as it was") {
  const Graph g = decoder(Spelling::attention);
  Generator generator(g, {.capacity = 4});
  generator.prompt(Tokens{1, 2});
  CHECK_ERROR(generator.prompt(Tokens{1, 2, 3}),
              "capacity of 4 tokens, but input \"input_ids\" would bring it to 5");
  CHECK_ERROR(generator.prompt(Tokens{3, vocabulary}), "out of range");
  CHECK_ERROR(generator.step(-1), "a token cannot be -1");
  CHECK_ERROR(generator.prompt({}), "at least one token");
  generator.prompt(Tokens{7, 7});
  check_logits(generator, logits_after(g, {1, 2, 7, 7}));

  Graph plain;
  plain.output("logits", plain.input<float>("input_ids", {1, "new"}));
  CHECK_ERROR(Generator(plain), "the model has no cache");
}

/// Its logits are the sums of the embeddings in a cache that keeps the last `kept` steps.
Graph summing_decoder(const Dim& tokens, std::int64_t kept) {
  Graph g;
  const AnyValue ids = g.input<std::int64_t>("input_ids", {1, tokens});
  const AnyValue past = g.input<float>("past", {1, "steps", vocabulary});
  const AnyValue all =
      g.add(Concat{1}, past, g.add(Gather{}, weights(g, {vocabulary, vocabulary}), ids));
  g.output("logits", g.add(ReduceSum{{1}}, all));
  g.output("present", g.add(Slice{{-kept}, {1000}, {1}}, all));
  return g;
}

TEST_CASE("a decoder that takes one token at a time gets its prompt that way") {
  Generator whole(summing_decoder("new", 100), {.capacity = 20});
  Generator single(summing_decoder(1, 100), {.capacity = 20});
  const Tokens tokens{3, 1, 4, 1};
  whole.prompt(tokens);
  single.prompt(tokens);
  check_logits(single, Tensor::borrow(whole.logits(), {vocabulary}));
}

TEST_CASE("a cache that drops its old steps is refused when it first does") {
  Generator generator(summing_decoder("new", 10), {.capacity = 20});
  generator.prompt(Tokens(10, 1));
  CHECK_ERROR(generator.step(1), "one step for each token, but this has 10 for 11");
  CHECK(generator.length() == 10);
}

TEST_CASE("a decoder takes an encoder's results") {
  const Graph g = decoder(Spelling::concat, true);
  Generator generator(g);
  REQUIRE(generator.other_inputs().size() == 1);
  CHECK_ERROR(generator.step(1),
              "input \"encoder_hidden_states\" of the decoder has not been given");
  for (const std::int64_t frames : {5, 9}) {
    const NamedTensors encoded{
        {"encoder_hidden_states", Tensor::random(DType::f32, {1, frames, 16}, frames)}};
    generator.reset();
    generator.set_inputs(encoded);
    generator.prompt(Tokens{1, 2});
    generator.step(6);
    check_logits(generator, logits_after(g, {1, 2, 6}, encoded));
  }
  CHECK(generator.program().plan_count() == 1);
  CHECK_ERROR(generator.set_inputs({{"input_ids", Tensor()}}),
              "no input \"input_ids\" that is left");
}

TEST_CASE("tokens are drawn in proportion to their probabilities, within top-k and top-p") {
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), -INFINITY, std::log(0.2F),
                                  std::log(0.3F)};
  const auto check_shares = [&](const Sampling& settings, const std::vector<double>& expected) {
    constexpr int draws = 20'000;
    detail::Sampler sampler(settings);
    std::vector<double> shares(logits.size());
    for (int i = 0; i < draws; ++i) shares.at(sampler.choose(logits)) += 1.0 / draws;
    for (std::size_t i = 0; i < shares.size(); ++i)
      CHECK(std::abs(shares[i] - expected[i]) <= (expected[i] > 0 ? 0.015 : 0));
  };
  check_shares({}, {0, 1, 0, 0, 0});
  check_shares({.temperature = 1}, {0.1, 0.4, 0, 0.2, 0.3});
  check_shares({.temperature = 0.5F}, {1.0 / 30, 16.0 / 30, 0, 4.0 / 30, 9.0 / 30});
  check_shares({.temperature = 1, .top_k = 2}, {0, 4.0 / 7, 0, 0, 3.0 / 7});
  check_shares({.temperature = 1, .top_p = 0.75F}, {0, 4.0 / 9, 0, 2.0 / 9, 3.0 / 9});
  CHECK_ERROR(detail::Sampler({}).choose(std::array{1.0F, NAN}), "a logit of NaN");
  CHECK_ERROR(detail::Sampler({.top_p = 0}), "top_p must be above 0");
}

}  // namespace
}  // namespace tenon::test
