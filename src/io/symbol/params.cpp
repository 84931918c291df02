#include "io/symbol/params.hpp"

#include <charconv>

#include "io/draft.hpp"
#include "io/json.hpp"

namespace tenon::detail {
namespace {

namespace fs = std::filesystem;

std::uint32_t crc32_of_file(const fs::path& path) {
  constexpr std::int64_t chunk = 1 << 16;
  const InputFile file(path);
  boost::crc_32_type crc;
  for (std::int64_t at = 0; at < file.size(); at += chunk) {
    const std::string bytes = file.read(at, std::min(chunk, file.size() - at));
    crc.process_bytes(bytes.data(), bytes.size());
  }
  return crc.checksum();
}

/// The checksum of the arrays that belong to the file, if that is one of Tenon's graphs.
std::optional<std::uint32_t> crc_claimed_by(const fs::path& file) {
  try {
    const nlohmann::json old = parse_json(read_file(file));
    const auto crc = old.find("params_crc32");
    if (crc == old.end() || !crc->is_number_unsigned()) return std::nullopt;
    return crc->get<std::uint32_t>();
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Throws if replacing `params` with arrays of checksum `crc` would lose what is not the old
/// graph's own.
void check_replaceable(const fs::path& params, std::uint32_t crc, const fs::path& file,
                       std::optional<std::uint32_t> claimed, const SaveOptions& options) {
  std::error_code ignored;
  if (options.force || !fs::exists(params, ignored)) return;
  const std::uint32_t found = crc32_of_file(params);
  if (found == crc) return;
  constexpr const char* remedy = "; choose another name, or use --force (SaveOptions::force)";
  require(!is_one_of(params, options.keep), "it holds the input's weights, and would be replaced",
          remedy);
  // After a save that was killed, the graph has its pending arrays, and these are its previous.
  const bool is_own =
      claimed && (found == *claimed || fs::exists(pending_params(params, *claimed), ignored));
  require(is_own, "it would be replaced, but was not saved with ", file.filename().string(),
          remedy);
}

/// Removes the pending arrays of saves that were killed. Only those have their own checksum as the
/// last part of their name, so a user's `x.params.1` is safe.
void remove_abandoned_params(const fs::path& params) {
  const std::string prefix = params.filename().string() + ".";
  std::error_code error;
  for (fs::directory_iterator each(params.parent_path() / ".", error), end; !error && each != end;
       each.increment(error)) {
    const std::string name = each->path().filename().string();
    if (!name.starts_with(prefix)) continue;
    std::uint32_t crc = 0;
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), crc);
    if (name != concat(prefix, crc)) continue;
    try {
      if (crc32_of_file(each->path()) == crc) remove_if_abandoned(each->path());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): what cannot be read is not ours.
    }
  }
}

}  // namespace

void write_pair(const fs::path& file, std::string_view json, std::string_view params,
                std::uint32_t crc, const SaveOptions& options) {
  const fs::path beside = params_beside(file);
  const std::optional<std::uint32_t> claimed = crc_claimed_by(file);
  Draft graph(file, json);
  Draft arrays = about_file(beside, [&] {
    std::error_code ignored;
    if (!fs::is_directory(beside, ignored)) check_replaceable(beside, crc, file, claimed, options);
    return Draft(beside, params, file);
  });

  const DeferredInterrupts deferred;
  const fs::path pending = pending_params(beside, crc);
  try {
    about_file(beside, [&] { arrays.commit_as(pending); });
    graph.commit();
  } catch (const Error&) {
    std::error_code ignored;
    if (!graph.is_committed() && claimed != crc) fs::remove(pending, ignored);
    throw;
  }
  about_file(beside, [&] { rename_file(pending, arrays.file()); });
  remove_abandoned_params(arrays.file());
}

}  // namespace tenon::detail
