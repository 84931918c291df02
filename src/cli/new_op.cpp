#include <fmt/core.h>

#include "cli/commands.hpp"
#include "io/draft.hpp"
#include "io/file.hpp"
#include "scaffold/project.hpp"
#include "scaffold/python.hpp"

namespace tenon::cli {

int new_op(const Arguments& arguments) {
  namespace fs = std::filesystem;
  const scaffold::Spec spec = detail::about_file(
      arguments.spec, [&] { return scaffold::read_spec(detail::read_file(arguments.spec)); });
  auto files = scaffold::project_files(spec, arguments.kernel, arguments.scatter);
  if (arguments.python) scaffold::add_python_files(spec, files);

  const fs::path folder = arguments.out / spec.library;
  require(!fs::is_symlink(folder), folder.string(),
          " is a link, which may lead out of the output folder");
  // All are checked before any is written.
  for (const auto& [name, text] : files) {
    const fs::file_status status = fs::symlink_status(folder / name);
    require(!fs::is_directory(status), (folder / name).string(), " is a folder");
    require(arguments.force || !fs::exists(status), (folder / name).string(),
            " exists; --force overwrites it");
  }
  detail::about_file(folder, [&] { detail::make_folders(folder); });
  for (const auto& file : files) {
    const fs::path path = folder / file.first;
    // Writing would follow it.
    if (fs::is_symlink(path)) fs::remove(path);
    detail::about_file(path, [&] { detail::write_file(path, file.second); });
    const bool is_open = file.second.find("// BEGIN") != std::string::npos;
    fmt::print("{}{}\n", path.string(), is_open ? "  (write the parts marked BEGIN)" : "");
  }
  return 0;
}

}  // namespace tenon::cli
