#include "bindings/c/options.hpp"

#include "bindings/c/errors.hpp"

namespace tenon::bindings {

OptionReader::OptionReader(const tenon_options* options) {
  if (options != nullptr) unread_ = options->entries;
}

std::vector<std::string> OptionReader::list(std::string_view key) {
  known_.emplace_back(key);
  std::vector<std::string> values;
  for (const auto& [name, value] : unread_) {
    if (name == key) values.push_back(value);
  }
  std::erase_if(unread_, [&](const auto& entry) { return entry.first == key; });
  return values;
}

std::map<std::string, std::int64_t> OptionReader::integers_under(std::string_view prefix) {
  known_.push_back(detail::concat(prefix, "NAME"));
  std::map<std::string, std::int64_t> values;
  for (const auto& [key, text] : unread_) {
    if (!key.starts_with(prefix)) continue;
    values[key.substr(prefix.size())] = std::get<std::int64_t>(parse(key, text, std::int64_t{}));
  }
  std::erase_if(unread_, [&](const auto& entry) { return entry.first.starts_with(prefix); });
  return values;
}

void OptionReader::finish() const {
  if (unread_.empty()) return;
  fail("there is no option ", detail::in_quotes(unread_[0].first), " here; there are ",
       detail::join(known_, ", "));
}

AttributeValue OptionReader::parse(std::string_view key, std::string_view text,
                                   const AttributeValue& prototype) {
  return detail::within([&] { return "option " + detail::in_quotes(key); },
                        [&] { return detail::parse_attribute(text, prototype); });
}

}  // namespace tenon::bindings

using namespace tenon::bindings;

tenon_error* tenon_options_create(tenon_options** options) {
  return created(options, [] { return tenon_options{}; });
}

tenon_error* tenon_options_add(tenon_options* options, const char* key, const char* value) {
  return caught([&] {
    given(options, "options")
        .entries.emplace_back(given_text(key, "key"), given_text(value, "value"));
  });
}

void tenon_options_release(tenon_options* options) { delete options; }
