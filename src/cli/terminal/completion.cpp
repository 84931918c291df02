#include "cli/terminal/completion.hpp"

#include <map>
#include <span>

#include <fmt/core.h>

namespace tenon::cli {
namespace {

// Where there is no candidate, each shell offers files.
constexpr std::string_view bash_script = R"script(_tenon() {
  mapfile -t COMPREPLY < <("$1" complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2" 2>/dev/null)
}
complete -o default -F _tenon tenon
)script";

constexpr std::string_view zsh_script = R"script(_tenon() {
  local -a found=(${(f)"$("$words[1]" complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (($#found)); then compadd -a found; else _files; fi
}
compdef _tenon tenon
)script";

constexpr std::string_view fish_script = R"script(function __tenon_complete
  set -l words (commandline -opc)
  set -l last (commandline -ct)
  $words[1] complete $words[2..] "$last" 2>/dev/null
end
complete -c tenon -a '(__tenon_complete)'
)script";

/// The parser tells them only as a part of the type's name, as in `TEXT:{cpu,cuda}`.
std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const std::size_t start = type.find('{');
  if (start == std::string::npos) return {};
  return CLI::detail::split(type.substr(start + 1, type.find('}') - start - 1), ',');
}

/// All that may stand in the place of the last word.
std::vector<std::string> candidates(const CLI::App& app, std::span<const std::string> words) {
  const std::vector<const CLI::App*> commands =
      app.get_subcommands([](const CLI::App* each) { return !each->get_group().empty(); });
  const auto named = std::ranges::find_if(commands, [&](const CLI::App* each) {
    return words.size() > 1 && each->check_name(words[0]);
  });
  if (named != commands.end()) return candidates(**named, words.subspan(1));

  const bool follows_option = words.size() > 1 && words.rbegin()[1].starts_with("--");
  const CLI::Option* pending =
      follows_option ? app.get_option_no_throw(words.rbegin()[1]) : nullptr;
  if (pending != nullptr && pending->get_expected_min() > 0) return choices_of(*pending);

  std::vector<std::string> found;
  if (words.size() == 1) {
    for (const CLI::App* command : commands) found.push_back(command->get_name());
  }
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional()) {
      std::ranges::move(choices_of(*option), std::back_inserter(found));
    } else if (words.back().starts_with('-')) {
      found.push_back(option->get_name());
    }
  }
  return found;
}

}  // namespace

void add_completion(CLI::App& app) {
  const std::map<std::string, std::string_view> scripts{
      {"bash", bash_script}, {"fish", fish_script}, {"zsh", zsh_script}};
  app.add_subcommand("completion", "Print a script that makes a shell complete commands")
      ->add_option_function<std::string>(
          "SHELL", [scripts](const std::string& shell) { fmt::print("{}", scripts.at(shell)); })
      ->required()
      ->check(CLI::IsMember(scripts));

  // Its words must not be taken for its own options, so it has none, and all are left over.
  CLI::App* complete = app.add_subcommand("complete")->group("")->prefix_command();
  complete->set_help_flag();
  complete->callback([&app, complete] {
    const std::vector<std::string> words = complete->remaining();
    if (words.empty()) return;
    for (const std::string& each : candidates(app, words)) {
      if (each.starts_with(words.back())) fmt::print("{}\n", each);
    }
  });
}

}  // namespace tenon::cli
