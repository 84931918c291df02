/// The operators that scikit-learn's vectorisers of text are exported as.

#include "core/limits.hpp"
#include "io/onnx/classical/common.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// The pattern without line breaks, which it matches by an escape instead.
std::string on_one_line(std::string_view pattern) {
  std::string line;
  bool is_escaped = false;
  for (const char byte : pattern) {
    if (byte == '\n' && !is_escaped) line += '\\';
    line += byte == '\n' ? 'n' : byte;
    is_escaped = byte == '\\' && !is_escaped;
  }
  return line;
}

Values tokenizer(NodeImport& node) {
  Graph& g = node.graph();
  const std::vector<std::string_view> separators = node.texts("separators");
  const auto expression = node.get<std::string>("tokenexp", "");
  require(separators.empty() != expression.empty(), "it needs either separators or a tokenexp");
  Tokenise op{expression.empty() ? join(separators, "\n", on_one_line) : on_one_line(expression),
              expression.empty(), node.get<std::int64_t>("mincharnum", 1)};
  // In ONNX Runtime both of these give every character, line breaks too.
  if (op.patterns.empty() || expression == ".") op = {"(?s:.)", false, op.shortest};

  std::vector<std::string> fillers{node.get<std::string>("pad_value", "")};
  const bool has_marks = node.get("mark", false);
  if (has_marks) fillers.insert(fillers.end(), {"\x02", "\x03"});
  Trees arrays{constant_strings(g, Datum::strings(fillers)), strings_input(node, 0)};
  share_characters(arrays);
  Values inputs = leaves_of({arrays[1], elements_of(arrays[0])});
  // The first only counts. Without any tokens there are no marks either.
  const AnyValue most = g.add(ReduceMax{.keep_dims = false}, node.emit(op, inputs)[1]);
  inputs.push_back(
      formula([&](auto n) { return math::where(n > (has_marks ? 2 : 0), n, 0); }, most));
  return node.give({with_elements(arrays[1], node.emit(Op(op).deferring("width"), inputs)[0])});
}

/// ONNX has a weight for each n-gram. The columns have been checked.
Tensor column_weights(NodeImport& node, const Reals& weights, const Integers& columns) {
  require(weights.size() == columns.size(), "it has ", weights.size(), " weights, not ",
          columns.size());
  const Ints shape{std::ranges::max(columns) + 1};
  check_table(node.graph().registry().limits(), DType::f64, shape);
  const Tensor table(DType::f64, shape);
  const std::span<double> by_column = table.values<double>();
  for (std::size_t i = 0; i < columns.size(); ++i) by_column[columns[i]] = weights[i];
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (by_column[columns[i]] == weights[i]) continue;
    throw Unsupported(concat("the n-grams of column ", columns[i], " differ in weight"));
  }
  return table.cast(DType::f32);
}

Values tf_idf_vectorizer(NodeImport& node) {
  enum : std::uint8_t { counted, weighted_presence, weighted_count };
  const Graph::Scope scope = node.scope();
  const ValueTree& x = array_input(node, 0);
  const Datum pool = list_attribute(node, {"pool_strings", "pool_int64s"});
  const Op finder = key_finder(pool, x);
  CountNgrams op{.shortest = node.get<std::int64_t>("min_gram_length", 1),
                 .longest = node.get<std::int64_t>("max_gram_length", 1),
                 .most_skips = node.get<std::int64_t>("max_skip_count", 0),
                 .starts = tensor_attribute(node, "ngram_counts"),
                 .columns = tensor_attribute(node, "ngram_indexes")};
  // A string becomes its last position in the pool.
  op.pool = is_strings(x) ? finder.as<FindKeys>()->own_positions() : pool.tensor();
  AnyValue tokens = is_strings(x) ? node.apply(finder, leaves_of({x})) : cast(x.tensor, DType::i64);
  if (tokens.shape().has_rank() && tokens.shape().rank() == 0) tokens = reshape(tokens, {1});
  AnyValue y = node.apply(op, {tokens});
  const int mode = choice_of(node, "mode", "TF|IDF|TFIDF");
  if (mode == weighted_presence) y = math::min(y, 1);
  const Reals weights = node.get("weights", Reals());
  const bool is_weighted = mode != counted && std::ranges::count(weights, 1) < std::ssize(weights);
  if (!is_weighted) return {y};
  return {y * node.graph().constant(
                  column_weights(node, weights, op.columns.to_vector<std::int64_t>()))};
}

Values murmur_hash(NodeImport& node) {
  const DType dtype = node.get("positive", true) ? DType::u32 : DType::i32;
  return node.emit(Op(MurmurHash3{}).with_types({dtype}), leaves_of({array_input(node, 0)}),
                   {{"seed"}});
}

}  // namespace

std::vector<Mapping> text_features() {
  return {{"TfIdfVectorizer", tf_idf_vectorizer, 9, &tree_import},
          {"com.microsoft.Tokenizer", tokenizer},
          {"com.microsoft.MurmurHash3", murmur_hash}};
}

}  // namespace tenon::detail::onnx
