#pragma once

/// A model of one node for each reader of `ai.onnx.ml` and of the text operators.

#include "support/onnx_writer.hpp"

namespace tenon::test {

/// An ONNX node on one input, whose attributes can be replaced.
struct ClassicalNode {
  /// A `TypeProto`.
  Message input;
  std::map<std::string, Message> attributes{};
  std::string domain = "ai.onnx.ml";

  ClassicalNode& ints(const std::string& name, const std::vector<std::int64_t>& list) {
    return set(name, 7, Message().add(8, list));
  }
  ClassicalNode& reals(const std::string& name, const std::vector<float>& list) {
    Message field;
    for (const float each : list) protozero::pbf_writer(field.bytes).add_float(7, each);
    return set(name, 6, field);
  }
  ClassicalNode& texts(const std::string& name, const Names& list) {
    return set(name, 8, Message().add(9, list));
  }
  ClassicalNode& number(const std::string& name, std::int64_t value) {
    return set(name, 2, Message().add(3, value));
  }
  ClassicalNode& text(const std::string& name, const std::string& value) {
    return set(name, 3, Message().add(4, value));
  }
  ClassicalNode& tensor(const std::string& name, const Tensor& value) {
    return set(name, 4, Message().add(5, Message{detail::onnx::encode_tensor(value)}));
  }
  ClassicalNode& set(const std::string& name, std::int64_t type, Message field) {
    attributes[name] = std::move(field).add(1, name).add(20, type);
    return *this;
  }

  std::string model_of(const std::string& op, std::int64_t ml_opset = 3) const {
    Messages all;
    for (const auto& [name, attribute] : attributes) all.push_back(attribute);
    const Names names = op.ends_with("Classifier") ? Names{"label", "y"} : Names{"y"};
    Messages outputs;
    for (const std::string& name : names) outputs.push_back(Message().add(1, name));
    const Message use = node(op, {"x"}, names, all).add(3, "culprit").add(7, domain);
    return Message{model(graph({use}, {Message().add(1, "x").add(2, input)}, outputs))}
        .add(8, Message().add(1, "ai.onnx.ml").add(2, ml_opset))
        .bytes;
  }
};

/// Of the element type with ONNX's `code`, and with any number of rows.
inline Message matrix_type(std::int64_t code, std::int64_t columns) {
  const Messages sizes{Message().add(2, "n"), Message().add(1, columns)};
  return Message().add(1, Message().add(1, code).add(2, Message().add(1, sizes)));
}

/// One tree: x0 <= 1 ? (x1 > 0 or missing ? 0.25 : 0.5) : 0.75, with its nodes out of order.
inline ClassicalNode listed_tree(const std::string& prefix) {
  return ClassicalNode{matrix_type(1, 2)}
      .ints("nodes_treeids", {4, 4, 4, 4, 4})
      .ints("nodes_nodeids", {0, 9, 2, 1, 4})
      .texts("nodes_modes", {"BRANCH_LEQ", "LEAF", "BRANCH_GT", "LEAF", "LEAF"})
      .ints("nodes_featureids", {0, 0, 1, 0, 0})
      .reals("nodes_values", {1, 0, 0, 0, 0})
      .ints("nodes_missing_value_tracks_true", {0, 0, 1, 0, 0})
      .ints("nodes_truenodeids", {2, 0, 1, 0, 0})
      .ints("nodes_falsenodeids", {9, 0, 4, 0, 0})
      .ints(prefix + "_treeids", {4, 4, 4})
      .ints(prefix + "_nodeids", {1, 4, 9})
      .ints(prefix + "_ids", {0, 0, 0})
      .reals(prefix + "_weights", {0.25F, 0.5F, 0.75F});
}

/// By the name of the operator.
inline std::map<std::string, ClassicalNode> classical_nodes() {
  const auto numbers = [] { return ClassicalNode{matrix_type(1, 2)}; };
  const auto strings = [](const std::string& domain = "ai.onnx.ml") {
    return ClassicalNode{matrix_type(8, 2), {}, domain};
  };
  const auto map = [] {
    const Message of_floats = Message().add(1, Message().add(1, 1));
    return ClassicalNode{Message().add(5, Message().add(1, 7).add(2, of_floats))};
  };
  const auto machine = [&] {
    return numbers()
        .text("kernel_type", "RBF")
        .reals("kernel_params", {0.5F, 0, 0})
        .reals("support_vectors", {1000, 0, 1, 0})
        .reals("coefficients", {2, -3})
        .reals("rho", {1});
  };
  return {
      {"TreeEnsemble", numbers()
                           .number("n_targets", 1)
                           .ints("tree_roots", {0})
                           .ints("nodes_featureids", {1})
                           .tensor("nodes_modes", Tensor::of<std::uint8_t>({1}, {0}))
                           .tensor("nodes_splits", Tensor::of<float>({1}, {2}))
                           .ints("nodes_truenodeids", {0})
                           .ints("nodes_trueleafs", {1})
                           .ints("nodes_falsenodeids", {1})
                           .ints("nodes_falseleafs", {1})
                           .ints("leaf_targetids", {0, 0})
                           .tensor("leaf_weights", Tensor::of<float>({2}, {5, 7}))},
      {"TreeEnsembleRegressor", listed_tree("target").reals("base_values", {10})},
      {"TreeEnsembleClassifier", listed_tree("class").texts("classlabels_strings", {"no", "yes"})},
      {"LinearRegressor", numbers().reals("coefficients", {2, 3}).reals("intercepts", {1})},
      {"LinearClassifier", numbers()
                               .reals("coefficients", {1, 0, 0, 1, -1, -1})
                               .reals("intercepts", {0, 0, 1})
                               .ints("classlabels_ints", {5, 6, 7})},
      {"SVMRegressor", machine().number("n_supports", 2)},
      {"SVMClassifier", machine()
                            .ints("vectors_per_class", {1, 1})
                            .ints("classlabels_ints", {5, 6})
                            .reals("prob_a", {-1})
                            .reals("prob_b", {0})},
      {"Scaler", numbers().reals("offset", {1, 2}).reals("scale", {2, 3})},
      {"Normalizer", numbers().text("norm", "L1")},
      {"Imputer", numbers().reals("imputed_value_floats", {7, 8})},
      {"Binarizer", numbers()},
      {"FeatureVectorizer", numbers().ints("inputdimensions", {3})},
      {"OneHotEncoder", strings().texts("cats_strings", {"b", "a"}).number("zeros", 0)},
      {"LabelEncoder", numbers().reals("keys_floats", {0, 3}).texts("values_strings", {"u", "v"})},
      {"CategoryMapper", strings().texts("cats_strings", {"b", "a"}).ints("cats_int64s", {4, 2})},
      {"ZipMap", numbers().ints("classlabels_int64s", {8, 3})},
      {"DictVectorizer", map().ints("int64_vocabulary", {2, 5, 0})},
      {"CastMap", map().text("map_form", "SPARSE").number("max_map", 3)},
      {"TfIdfVectorizer", strings("")
                              .text("mode", "TFIDF")
                              .number("max_gram_length", 2)
                              .texts("pool_strings", {"a", "b", "b", "a"})
                              .ints("ngram_counts", {0, 2})
                              .ints("ngram_indexes", {2, 1, 0})
                              .reals("weights", {3, 2, 1})},
      {"Tokenizer", strings("com.microsoft").text("tokenexp", "[a-c]+").text("pad_value", "#")},
      {"MurmurHash3", strings("com.microsoft")}};
}

}  // namespace tenon::test
