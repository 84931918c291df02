#include <tenon/op/workspace.hpp>
#include <tenon/ops/classical/text.hpp>

#include "ops/values/regex.hpp"
#include "ops/values/string_access.hpp"

namespace tenon {
namespace detail {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }

/// A pattern such as `[a-zA-Z0-9_]+`, which scikit-learn's vectorisers export, is a table of bytes.
/// That is many times as fast as a regular expression.
class TokenPattern {
 public:
  explicit TokenPattern(std::string_view text) {
    if (!read_class(text)) regex_ = Regex::compiled(std::string(text), Regex::Choice::longest);
  }

  std::optional<std::string_view> find(std::string_view text, std::size_t from) const {
    if (regex_) return regex_->find(text, from);
    const auto is_member = [this](unsigned char byte) { return members_[byte]; };
    const char* const end = text.data() + text.size();
    const char* const first = std::find_if(text.data() + from, end, is_member);
    if (first == end) return std::nullopt;
    return std::string_view(first, std::find_if_not(first, end, is_member));
  }

 private:
  bool read_class(std::string_view text) {
    if (!text.starts_with('[') || !text.ends_with("]+")) return false;
    text = text.substr(1, text.size() - 3);
    const auto is_plain = [](unsigned char byte) {
      return byte < 0x80 &&
             std::string_view("[]\\^-").find(static_cast<char>(byte)) == std::string_view::npos;
    };
    do {
      const std::size_t length = text.size() >= 3 && text[1] == '-' ? 3 : 1;
      if (text.empty() || !is_plain(text[0]) || !is_plain(text[length - 1])) return false;
      if (text[0] > text[length - 1]) return false;
      std::fill(members_.begin() + text[0], members_.begin() + text[length - 1] + 1, true);
      text.remove_prefix(length);
    } while (!text.empty());
    return true;
  }

  std::array<bool, 256> members_{};
  std::optional<Regex> regex_;
};

class Tokeniser {
 public:
  explicit Tokeniser(const ops::Tokenise& op) : op_(op) {
    constexpr std::size_t most_patterns = 256;
    const std::string_view all = op.patterns;
    for (std::size_t start = 0; start <= all.size();) {
      const std::string_view line = all.substr(start, all.find('\n', start) - start);
      require(patterns_.size() < most_patterns, "it has over ", most_patterns, " patterns");
      patterns_.emplace_back(line);
      start += line.size() + 1;
    }
  }

  template <class Visit>
  void for_each_token(std::string_view text, const Visit& visit, std::size_t level = 0) const {
    const auto offer = [&](std::string_view piece) {
      if (!is_long_enough(piece)) return;
      if (level + 1 == patterns_.size()) return visit(piece);
      for_each_token(piece, visit, level + 1);
    };
    std::size_t from = 0;
    while (from < text.size()) {
      const std::optional<std::string_view> match = patterns_[level].find(text, from);
      if (!match) break;
      const auto start = static_cast<std::size_t>(match->data() - text.data());
      offer(op_.separates ? text.substr(from, start - from) : *match);
      // After a match that does not count, the search goes on from its second character.
      const bool counts = op_.separates ? !match->empty() : is_long_enough(*match);
      from = start + (counts ? match->size() : 1);
      while (from < text.size() && !starts_character(text[from])) ++from;
    }
    if (op_.separates && from < text.size()) offer(text.substr(from));
  }

 private:
  bool is_long_enough(std::string_view piece) const {
    if (op_.shortest == 1) return !piece.empty();
    return std::ranges::count_if(piece, starts_character) >= op_.shortest;
  }

  const ops::Tokenise& op_;
  std::vector<TokenPattern> patterns_;
};

}  // namespace
}  // namespace detail

template detail::Records detail::records(decltype(ops::text_features)&);

namespace ops {

void Tokenise::infer(Inference& types) const {
  // This refuses a malformed pattern.
  static_cast<void>(detail::Tokeniser(*this));
  const std::int64_t fillers = types.input(2)[0].size();
  require(fillers == 1 || fillers == 3, "it has ", fillers, " fillers, not 1 or 3");
  types.refine_output(0, types.input(0) + Shape{width});
}

void Tokenise::compute_raw(const void* self, detail::RawTensors inputs, detail::RawTensors outputs,
                           Workspace& workspace) {
  const auto& op = detail::self<Tokenise>(self);
  const detail::Tokeniser tokeniser(op);
  const detail::StringReader x(inputs[0], inputs[1]);
  const std::span fillers = detail::elements_as<const std::int64_t>(inputs[2]);
  const std::span tokens = detail::elements_as<std::int64_t>(outputs[0]);
  const std::span counts = detail::elements_as<std::int64_t>(outputs[1]);
  const auto tokenise = [&](std::int64_t i) {
    const std::span row = tokens.subspan(i * op.width, op.width);
    std::ranges::fill(row, fillers[0]);
    std::int64_t count = 0;
    const auto add = [&](std::int64_t span) {
      if (count < op.width) row[count] = span;
      ++count;
    };
    const bool has_marks = fillers.size() == 3;
    if (has_marks) add(fillers[1]);
    tokeniser.for_each_token(x[i], [&](std::string_view token) { add(x.span_of(token)); });
    if (has_marks) add(fillers[2]);
    counts[i] = count;
  };
  workspace.parallel_for(x.size(), tokenise, 32);
}

}  // namespace ops
}  // namespace tenon
