#include "ops/values/regex.hpp"

#ifdef TENON_HAS_RE2
#include <re2/re2.h>
#endif

#include <tenon/ops/values/strings.hpp>

#include "core/fork.hpp"
#include "op/attributes.hpp"
#include "ops/values/string_access.hpp"

namespace tenon {
namespace detail {

#ifdef TENON_HAS_RE2

struct Regex::Program : RE2 {
  using RE2::RE2;
};

Regex Regex::compiled(const std::string& pattern, Choice choice) {
  constexpr std::size_t most_kept = 64;
  // RE2 has locks of its own, which a thread of a forked process's parent may have held.
  using Key = std::tuple<std::string, Choice, int>;
  static Guarded<std::map<Key, Regex, std::less<>>> recent;
  const auto kept = recent.lock();
  const int generation = process_generation();
  const auto found = kept->find(std::tie(pattern, choice, generation));
  if (found != kept->end()) return found->second;

  RE2::Options options(RE2::Quiet);
  options.set_longest_match(choice == Choice::longest);
  Regex regex;
  regex.program_ = std::make_shared<const Program>(pattern, options);
  require(regex.program_->ok(), "the pattern ", in_quotes(pattern),
          " is malformed: ", regex.program_->error());
  if (kept->size() == most_kept) kept->clear();
  kept->emplace(Key{pattern, choice, generation}, regex);
  return regex;
}

bool Regex::matches_whole(std::string_view text) const {
  return RE2::FullMatch({text.data(), text.size()}, *program_);
}

std::optional<std::string_view> Regex::find(std::string_view text, std::size_t from) const {
  re2::StringPiece match;
  if (!program_->Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &match, 1))
    return std::nullopt;
  return std::string_view(match.data(), match.size());
}

#else

namespace {

[[noreturn]] void refuse_regex() {
  throw Unsupported("regular expressions need RE2, and Tenon was built without it");
}

}  // namespace

Regex Regex::compiled(const std::string& /*pattern*/, Choice /*choice*/) { refuse_regex(); }
bool Regex::matches_whole(std::string_view /*text*/) const { refuse_regex(); }
std::optional<std::string_view> Regex::find(std::string_view /*text*/, std::size_t /*from*/) const {
  refuse_regex();
}

#endif

}  // namespace detail

template detail::Records detail::records(decltype(ops::regex)&);

void ops::RegexFullMatch::infer(Inference& /*types*/) const { detail::Regex::compiled(pattern); }

void ops::RegexFullMatch::compute_raw(const void* self, detail::RawTensors inputs,
                                      detail::RawTensors outputs) {
  const auto regex = detail::Regex::compiled(detail::self<RegexFullMatch>(self).pattern);
  const detail::StringReader x(inputs[0], inputs[1]);
  const std::span y = detail::elements_as<bool>(outputs[0]);
  for (std::int64_t i = 0; i < x.size(); ++i) y[i] = regex.matches_whole(x[i]);
}

}  // namespace tenon
