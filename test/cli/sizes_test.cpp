/// The commands for inputs whose sizes vary.

#include <nlohmann/json.hpp>

#include <tenon/io/onnx.hpp>
#include <tenon/ops/builtins.hpp>

#include "cli/shell.hpp"

namespace tenon::test {
namespace {

TEST_CASE_FIXTURE(Shell, "bench runs each size of a sweep, or each file, on one plan") {
  REQUIRE(tenon("bench case/model.onnx --sweep n=0:100:10 --json") == 0);
  nlohmann::json report = nlohmann::json::parse(out);
  CHECK(report["runs"] == 11);
  CHECK(report["plans"] == 1);

  save_tensor(folder / "longer.npy", floats({3}, {1, 2, 3}));
  REQUIRE(tenon("bench case/model.onnx b=1=b.pb --each a.npy longer.npy --json") == 0);
  report = nlohmann::json::parse(out);
  CHECK(report["runs"] == 2);
  CHECK(report["plans"] == 1);

  CHECK(tenon("bench case/model.onnx --sweep m=1:4") == 1);
  CHECK(printed() == doctest::Contains("no input has an open dimension named \"m\""));
  CHECK(tenon("bench case/model.onnx a.npy --sweep n=1:4") == 1);
  CHECK(printed() == doctest::Contains("changes the shape of input \"a\""));
  for (const std::string range : {"n", "n=4", "n=4:1", "n=1:4:0", "n=-1:4", "n=a:b"}) {
    INFO(range);
    CHECK(tenon("bench case/model.onnx --sweep " + range) == 2);
  }
}

TEST_CASE_FIXTURE(Shell, "inspect prints a plan with its sizes left open") {
  CHECK(tenon("inspect case/model.onnx --plan") == 0);
  CHECK(printed() == doctest::Contains("f32[n] = Sub"));
}

TEST_CASE_FIXTURE(Shell, "a saved plan stands in for its model") {
  REQUIRE(tenon("convert case/model.onnx m.plan --example n=2") == 0);
  REQUIRE(tenon("run m.plan a.npy b.pb") == 0);
  CHECK(load_tensor(folder / "output_0.npy") == floats({2}, {4, 6}));
  CHECK(tenon("bench m.plan --shape n=9 --runs 1") == 0);
  CHECK(tenon("inspect m.plan --plan") == 0);
  CHECK(printed() == doctest::Contains("f32[n] = Sub"));

  CHECK(tenon("run m.plan a.npy b.pb --no-winograd") == 1);
  CHECK(printed() == doctest::Contains("--no-winograd cannot change a saved plan"));
  CHECK(tenon("convert m.plan m.onnx") == 1);
  CHECK(printed() == doctest::Contains("a saved plan holds no graph"));
}

/// A decoder whose next token is the sum of all so far and of its encoder's result, modulo 10.
Graph adding_decoder() {
  Graph g;
  const AnyValue ids = g.input<std::int64_t>("input_ids", {"batch", "new"});
  const AnyValue past = g.input<float>("past_key_values.0.key", {"batch", 1, "past", 1});
  const AnyValue encoded = g.input<float>("encoder_hidden_states", {1, 1, 1});
  const AnyValue added = g.add(ops::Unsqueeze{{1, 3}}, g.add<float>(ops::Cast{}, ids));
  const AnyValue present = g.add(ops::Concat{2}, past, added);
  const AnyValue sum = g.add(ops::ReduceSum{{2}, false}, present) + encoded;
  const AnyValue next = sum - g.add(ops::Floor{}, (sum + 0.5) / 10) * 10;
  const AnyValue digits = g.constant(floats({10}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  g.output("logits", -g.add(ops::Abs{}, next - digits));
  g.output("present.0.key", present);
  return g;
}

TEST_CASE_FIXTURE(Shell,
                  "generate continues a prompt, with an encoder or without, until it stops") {
  save_onnx(adding_decoder(), folder / "decoder.onnx");
  save_tensor(folder / "zero.npy", floats({1, 1, 1}, {0}));
  const std::string command = "generate decoder.onnx zero.npy --ids 1,2 --tokens 5";
  CHECK(tenon(command) == 0);
  CHECK(out == "3,6,2,4,8\n");
  CHECK(tenon(command + " --stop 7,2") == 0);
  CHECK(out == "3,6,2\n");

  Graph encoder;
  encoder.output("last_hidden_state", encoder.input<float>("features", {1, 1, 1}) + 1);
  save_onnx(encoder, folder / "encoder.onnx");
  REQUIRE(tenon(command + " --encoder encoder.onnx --json") == 0);
  CHECK(nlohmann::json::parse(out)["ids"] == nlohmann::json{4, 8, 6, 2, 4});

  CHECK(tenon("generate decoder.onnx --ids 1 --tokens 1") == 1);
  CHECK(printed() == doctest::Contains("\"encoder_hidden_states\""));
  CHECK(tenon("generate case/model.onnx --ids 1 --tokens 1") == 1);
  CHECK(printed() == doctest::Contains("the model has no cache"));
}

}  // namespace
}  // namespace tenon::test
