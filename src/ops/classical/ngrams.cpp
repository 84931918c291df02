#include <boost/unordered/unordered_flat_map.hpp>

#include <tenon/op/workspace.hpp>
#include <tenon/ops/classical/text.hpp>

#include "ops/values/raw_tensor.hpp"

namespace tenon {
namespace detail {

/// The n-grams as paths from node 0, with a token on each edge.
class NgramTrie {
 public:
  explicit NgramTrie(const ops::CountNgrams& op) : most_skips_(op.most_skips) {
    require(op.shortest <= op.longest, "its shortest n-grams are longer than its longest");
    require(op.pool && op.starts && op.columns.size() > 0, "it has no n-grams");
    const std::span pool = op.pool.values<std::int64_t>();
    const std::span starts = op.starts.values<std::int64_t>();
    std::span columns = op.columns.values<std::int64_t>();
    require(std::ranges::min(columns) >= 0, "an n-gram has the column ", std::ranges::min(columns));
    width_ = checked_add(std::ranges::max(columns), 1);
    edges_.reserve(columns.size());
    for (std::int64_t length = 1; length <= std::ssize(starts); ++length) {
      const std::int64_t begin = starts[length - 1];
      const std::int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
      require(begin >= 0 && begin <= end && end <= std::ssize(pool) && (end - begin) % length == 0,
              "its ", length, "-grams cannot lie from ", begin, " to ", end, " in a pool of ",
              pool.size());
      for (std::int64_t at = begin; at < end; at += length, columns = columns.subspan(1)) {
        require(!columns.empty(), "it has more n-grams than its ", op.columns.size(), " columns");
        if (length >= op.shortest && length <= op.longest)
          add(pool.subspan(at, length), columns[0]);
      }
    }
  }

  std::int64_t width() const { return width_; }

  void count(std::span<const std::int64_t> tokens, float* counts) const {
    const std::int64_t size = std::ssize(tokens);
    for (std::int64_t skips = 0; skips <= std::min(most_skips_, size); ++skips) {
      for (std::int64_t start = 0; start < size; ++start) {
        std::int64_t node = 0;
        for (std::int64_t at = start, length = 1; at < size && length <= depth_; ++length) {
          const auto edge = edges_.find({node, tokens[at]});
          if (edge == edges_.end()) break;
          // A unigram skips nothing, so it counts only once.
          if (edge->second.column >= 0 && (length > 1 || skips == 0)) ++counts[edge->second.column];
          node = edge->second.node;
          at += skips + 1;
        }
      }
    }
  }

 private:
  struct End {
    std::int64_t node = 0;
    /// Negative unless an n-gram ends here.
    std::int64_t column = -1;
  };

  void add(std::span<const std::int64_t> ngram, std::int64_t column) {
    End root;
    End* end = &root;
    for (const std::int64_t token : ngram) {
      end = &edges_.try_emplace({end->node, token}, End{std::ssize(edges_) + 1}).first->second;
    }
    require(end->column < 0, "columns ", end->column, " and ", column, " have the same n-gram");
    end->column = column;
    depth_ = std::ssize(ngram);
  }

  /// By the node that each leaves, and its token.
  boost::unordered_flat_map<std::pair<std::int64_t, std::int64_t>, End> edges_;
  std::int64_t most_skips_;
  std::int64_t width_ = 0;
  std::int64_t depth_ = 0;
};

}  // namespace detail

namespace ops {

void CountNgrams::infer(Inference& types) const {
  const std::int64_t width = trie.get(*this).width();
  Shape counts = types.input(0);
  counts[-1] = width;
  types.refine_output(0, counts);
}

void CountNgrams::compute_raw(const void* self, detail::RawTensors inputs,
                              detail::RawTensors outputs, Workspace& workspace) {
  const auto& op = detail::self<CountNgrams>(self);
  const detail::NgramTrie& ngrams = op.trie.get(op);
  const std::span tokens = detail::elements_as<const std::int64_t>(inputs[0]);
  const std::span counts = detail::elements_as<float>(outputs[0]);
  const std::int64_t length = inputs[0].shape->back();
  const auto count_row = [&](std::int64_t i) {
    const std::span row = counts.subspan(i * ngrams.width(), ngrams.width());
    std::ranges::fill(row, 0);
    ngrams.count(tokens.subspan(i * length, length), row.data());
  };
  workspace.parallel_for(std::ssize(counts) / ngrams.width(), count_row, 8);
}

}  // namespace ops
}  // namespace tenon
