/// The operators of classical models, against values worked out by hand.

#include <tenon/io/datum.hpp>
#include <tenon/io/graph_file.hpp>
#include <tenon/io/onnx.hpp>

#include "support/classical_nodes.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

Graph load_classical(const std::string& op, const ClassicalNode& use, std::int64_t ml_opset = 3) {
  const std::string bytes = use.model_of(op, ml_opset);
  return load_onnx(std::as_bytes(std::span(bytes)));
}

/// It also checks that the model gives the same once it is saved and loaded again.
std::vector<Datum> run_classical(const std::string& op, const Datum& x) {
  const Graph g = load_classical(op, classical_nodes().at(op));
  const Folder folder;
  save_graph(g, folder / "g.json");
  const std::vector<Datum> results = run_on_data(Model(g), {x});
  CHECK((run_on_data(Model(load_graph(folder / "g.json")), {x}) == results));
  return results;
}

void check_classical(const std::string& op, const Datum& x, const Tensor& y) {
  INFO(op);
  check_close({run_classical(op, x).back().tensor()}, {y});
}

TEST_CASE("ONNX's older tree ensembles find their nodes by id") {
  const Tensor x = floats({4, 2}, {1, 1, 0, 0, 0, NAN, NAN, 1});
  check_classical("TreeEnsembleRegressor", x, floats({4, 1}, {10.25F, 10.5F, 10.25F, 10.75F}));
  const std::vector<Datum> results = run_classical("TreeEnsembleClassifier", x);
  CHECK(results[0].strings() == Names{"no", "no", "no", "yes"});
  CHECK(results[1].tensor() ==
        floats({4, 2}, {0.75F, 0.25F, 0.5F, 0.5F, 0.75F, 0.25F, 0.25F, 0.75F}));
}

TEST_CASE("a binary tree classifier with a negative weight has margins, not probabilities") {
  const ClassicalNode use = listed_tree("class")
                                .reals("class_weights", {-1, 0.25F, 2})
                                .ints("classlabels_int64s", {5, 7});
  const Tensors y =
      Model(load_classical("TreeEnsembleClassifier", use)).run({floats({2, 2}, {1, 1, 0, 0})});
  CHECK(y[0] == Tensor::of<std::int64_t>({2}, {5, 7}));
  CHECK(y[1] == floats({2, 2}, {1, -1, -0.25F, 0.25F}));
}

TEST_CASE("ONNX's newer tree ensemble lists its leaves apart") {
  check_classical("TreeEnsemble", floats({2, 2}, {0, 2, 0, 3}), floats({2, 1}, {5, 7}));
}

TEST_CASE("no classical operator ignores an attribute that it does not understand") {
  for (auto& [op, use] : classical_nodes())
    CHECK_ERROR(load_classical(op, use.number("mystery", 1)), "\"mystery\" is not understood");
}

TEST_CASE("a chain of equalities tests a set") {
  const ClassicalNode use =
      listed_tree("target")
          .texts("nodes_modes", {"BRANCH_EQ", "LEAF", "BRANCH_EQ", "LEAF", "LEAF"})
          .ints("nodes_featureids", {1, 0, 1, 0, 0})
          .reals("nodes_values", {5, 0, 2, 0, 0})
          .ints("nodes_truenodeids", {9, 0, 9, 0, 0})
          .ints("nodes_falsenodeids", {2, 0, 4, 0, 0});
  const Tensor x = floats({4, 2}, {0, 5, 0, 2, 0, 3, 0, NAN});
  CHECK(Model(load_classical("TreeEnsembleRegressor", use)).run({x})[0] ==
        floats({4, 1}, {0.75F, 0.75F, 0.5F, 0.75F}));
}

TEST_CASE("a damaged tree is refused, with the name of its node") {
  const auto refusal = [](const ClassicalNode& use) -> std::string {
    try {
      load_classical("TreeEnsembleRegressor", use);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  };
  const auto tree = [] { return listed_tree("target"); };
  const std::vector<std::pair<ClassicalNode, std::string>> faults{
      {tree().ints("nodes_truenodeids", {2, 0, 0, 0, 0}), "cycle"},
      {tree().ints("nodes_truenodeids", {3, 0, 1, 0, 0}), "node 3 of tree 4"},
      {tree().ints("nodes_nodeids", {0, 9, 2, 9, 4}), "two nodes with the id 9"},
      {tree().ints("nodes_featureids", {0, 0, 2, 0, 0}), "feature 2"},
      {tree().ints("nodes_featureids", {-1, 0, 1, 0, 0}), "feature -1"},
      {tree().ints("target_ids", {0, 1, 0}), "target 1"},
      {tree().reals("nodes_values", {1}), "1 nodes_values, not 5"}};
  for (const auto& [use, cause] : faults) {
    const std::string message = refusal(use);
    INFO(message);
    CHECK(message.find("culprit") != std::string::npos);
    CHECK(message.find(cause) != std::string::npos);
  }
  CHECK_ERROR(load_classical("TreeEnsembleRegressor", tree(), 6), "opset 6 of ai.onnx.ml");
}

TEST_CASE("ONNX's linear models and support vector machines") {
  const Tensor x = floats({2, 2}, {1, 2, -1, 0});
  check_classical("LinearRegressor", x, floats({2, 1}, {9, -1}));
  CHECK(run_classical("LinearClassifier", x)[0].tensor() == Tensor::of<std::int64_t>({2}, {6, 7}));

  // The support vectors are far apart, so that a product in f32 would lose the first distance.
  const Tensor near = floats({2, 2}, {1000.125F, 0.3F, 1, 0});
  const float value = 1 + 2 * std::exp(-0.5F * (0.125F * 0.125F + 0.09F));
  check_classical("SVMRegressor", near, floats({2, 1}, {value, -2}));
  const std::vector<Datum> results = run_classical("SVMClassifier", near);
  CHECK(results[0].tensor() == Tensor::of<std::int64_t>({2}, {5, 6}));
  const float first = 1 / (1 + std::exp(-value));
  const float second = 1 / (1 + std::exp(2.0F));
  check_close({results[1].tensor()}, {floats({2, 2}, {first, 1 - first, second, 1 - second})},
              5e-3);
}

TEST_CASE("ONNX's scalers and encoders") {
  const Tensor x = floats({2, 2}, {3, -1, 0, -0.0F});
  check_classical("Scaler", x, floats({2, 2}, {4, -9, -2, -6}));
  check_classical("Normalizer", x, floats({2, 2}, {0.75F, -0.25F, 0, 0}));
  check_classical("Imputer", x, floats({2, 2}, {3, -1, 7, 8}));
  check_classical("Binarizer", x, floats({2, 2}, {1, 0, 0, 0}));
  check_classical("FeatureVectorizer", x, floats({2, 3}, {3, -1, 0, 0, 0, 0}));
  CHECK(run_classical("LabelEncoder", x)[0].strings() == Names{"v", "_Unused", "u", "u"});

  const Datum unknown = Datum::strings({1, 2}, {"a", "c"});
  check_classical("CategoryMapper", unknown, Tensor::of<std::int64_t>({1, 2}, {2, -1}));
  check_classical("OneHotEncoder", Datum::strings({1, 2}, {"a", "b"}),
                  floats({1, 2, 2}, {0, 1, 1, 0}));
  CHECK_ERROR(run_classical("OneHotEncoder", unknown), "not a known category");
}

TEST_CASE("ONNX's operators between maps and tensors") {
  const Datum row = run_classical("ZipMap", floats({2, 2}, {1, 2, 3, 4}))[0].items().at(1);
  const auto keys = row.keys().tensor().to_vector<int>();
  const auto values = row.values().tensor().to_vector<int>();
  CHECK(std::map<int, int>{{keys.at(0), values.at(0)}, {keys.at(1), values.at(1)}} ==
        std::map<int, int>{{8, 3}, {3, 4}});

  const Datum map = Datum::map(Tensor::of<std::int64_t>({3}, {0, 2, 9}), floats({3}, {4, 5, 6}));
  check_classical("DictVectorizer", map, floats({1, 3}, {5, 0, 4}));
  check_classical("CastMap", map, floats({1, 3}, {4, 0, 5}));
}

TEST_CASE("text becomes tokens, counts and hashes") {
  const Datum tokens = run_classical("Tokenizer", Datum::strings({1, 2}, {"abé c", "?"}))[0];
  CHECK(tokens.shape() == Ints{1, 2, 2});
  CHECK(tokens.strings() == Names{"ab", "c", "#", "#"});
  CHECK_ERROR(run_classical("Tokenizer", Datum::strings({1, 2}, {"a\xff", ""})), "UTF-8");

  check_classical("TfIdfVectorizer", Datum::strings({2, 2}, {"b", "a", "a", "a"}),
                  floats({2, 3}, {1, 2, 3, 0, 0, 6}));
  // These are published with the algorithm's implementations.
  const Datum texts =
      Datum::strings({1, 2}, {"hello", "The quick brown fox jumps over the lazy dog"});
  CHECK(run_classical("MurmurHash3", texts)[0].tensor() ==
        Tensor::of<std::uint32_t>({1, 2}, {0x248bfa47, 0x2e4ff723}));
}

}  // namespace
}  // namespace tenon::test
