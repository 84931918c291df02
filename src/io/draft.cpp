#include "io/draft.hpp"

#include <array>
#include <cerrno>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "io/file.hpp"

namespace tenon::detail {
namespace {

namespace fs = std::filesystem;

/// Each save clears this many slots of abandoned drafts, which spares it listing the folder.
constexpr int swept_slots = 16;

void check_written(bool succeeded) {
  if (!succeeded) fail("cannot be written: ", std::generic_category().message(errno));
}

fs::path folder_of(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

void write_all(const FileDescriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
    check_written(count >= 0 || errno == EINTR);
    if (count > 0) bytes.remove_prefix(count);
  }
}

/// A new name survives a power cut only once its folder has been synced.
void sync_folder_of(const fs::path& file) {
  const FileDescriptor folder(::open(folder_of(file).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Neither a folder that may only be written to, nor one on some file systems, can be synced.
  check_written((folder && ::fsync(folder.get()) == 0) || errno == EACCES || errno == EINVAL);
}

bool is_named(const FileDescriptor& file, const fs::path& name) {
  struct stat open{};
  struct stat named{};
  return ::fstat(file.get(), &open) == 0 && ::lstat(name.c_str(), &named) == 0 &&
         open.st_dev == named.st_dev && open.st_ino == named.st_ino;
}

bool copy_access_list(const fs::path& from, const FileDescriptor& to) {
  constexpr const char* key = "system.posix_acl_access";
  // The folder may have handed one down.
  ::fremovexattr(to.get(), key);
  const ssize_t size = ::getxattr(from.c_str(), key, nullptr, 0);
  if (size <= 0) return true;
  std::string list(size, '\0');
  return ::getxattr(from.c_str(), key, list.data(), size) == size &&
         ::fsetxattr(to.get(), key, list.data(), size, 0) == 0;
}

void copy_access(const fs::path& from, const struct stat& status, const FileDescriptor& to) {
  // Only root can give a file away, and only a group's members can give it to the group.
  const bool keeps_group = ::fchown(to.get(), status.st_uid, status.st_gid) == 0 ||
                           ::fchown(to.get(), static_cast<uid_t>(-1), status.st_gid) == 0;
  mode_t mode = status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
  // Otherwise the group's rights would pass to other people, so they are cut to everyone's.
  if (!keeps_group || !copy_access_list(from, to)) mode &= S_IRWXU | S_IRWXO | (mode << 3U);
  // A file system without permissions refuses this.
  ::fchmod(to.get(), mode);
}

/// Offers `claim` one hidden name after another, and returns the first that it takes. Like a system
/// call, it sets `errno` to `EEXIST` if a name is in use.
template <class Claim>
fs::path claim_hidden_name(const fs::path& folder, const Claim& claim) {
  for (int slot = 0;; ++slot) {
    fs::path name = hidden_draft_name(folder, slot);
    remove_if_abandoned(name);
    if (claim(name)) return name;
    check_written(errno == EEXIST);
  }
}

}  // namespace

fs::path hidden_draft_name(const fs::path& folder, int slot) {
  // A lock on a shared disk may be invisible from other machines, so each has slots of its own.
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return folder / concat(".tenon-", std::hash<std::string_view>{}(host.data()), "-", slot);
}

void remove_if_abandoned(const fs::path& file) {
  const FileDescriptor held(::open(file.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  // Between opening and locking, the writer may have finished and another taken the name.
  if (held && ::flock(held.get(), LOCK_EX | LOCK_NB) == 0 && is_named(held, file)) {
    ::unlink(file.c_str());
  }
}

Draft::Draft(const fs::path& file) : file_(link_chain(file).back()) {
  std::error_code ignored;
  require(!fs::is_directory(file_, ignored), "cannot be written: it is a folder");
}

// Once the constructor above has run, so will the destructor, even if writing fails.
Draft::Draft(const fs::path& file, std::string_view bytes, const fs::path& companion)
    : Draft(file) {
  for (int slot = 0; slot < swept_slots; ++slot) {
    remove_if_abandoned(hidden_draft_name(folder_of(file_), slot));
  }
  std::error_code ignored;
  const fs::path& precedent = fs::exists(file_, ignored) ? file_ : companion;
  if (struct stat status{}; ::stat(precedent.c_str(), &status) == 0) {
    create(status.st_mode & (S_IRUSR | S_IWUSR));
    copy_access(precedent, status, descriptor_);
  } else {
    create(DEFFILEMODE);
  }
  write_all(descriptor_, bytes);
  check_written(::fsync(descriptor_.get()) == 0);
}

Draft::~Draft() {
  if (!hidden_name_.empty()) ::unlink(hidden_name_.c_str());
}

void Draft::create(mode_t mode) {
  const fs::path folder = folder_of(file_);
  // A nameless file can only be given a name by way of /proc.
  if (::access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = FileDescriptor(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  }
  if (descriptor_) {
    ::flock(descriptor_.get(), LOCK_EX);
    return;
  }
  hidden_name_ = claim_hidden_name(folder, [&](const fs::path& name) {
    FileDescriptor made(::open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
    if (!made) return false;
    // Until it is locked, another save may take it for abandoned and remove it.
    const bool is_contested = ::flock(made.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    const bool is_ours = !is_contested && is_named(made, name);
    descriptor_ = std::move(made);
    errno = EEXIST;
    return is_ours;
  });
}

bool Draft::link_as(const fs::path& name) const {
  const std::string source = concat("/proc/self/fd/", descriptor_.get());
  return ::linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

void Draft::commit_as(const fs::path& name) {
  const DeferredInterrupts deferred;
  // Linking cannot replace a file, so that takes a hidden name and a rename.
  if (hidden_name_.empty() && !link_as(name)) {
    check_written(errno == EEXIST);
    hidden_name_ =
        claim_hidden_name(folder_of(file_), [&](const fs::path& each) { return link_as(each); });
  }
  if (!hidden_name_.empty()) check_written(::rename(hidden_name_.c_str(), name.c_str()) == 0);
  hidden_name_.clear();
  is_committed_ = true;
  sync_folder_of(name);
}

DeferredInterrupts::DeferredInterrupts() {
  sigset_t interrupts{};
  ::sigemptyset(&interrupts);
  for (const int each : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) ::sigaddset(&interrupts, each);
  ::pthread_sigmask(SIG_BLOCK, &interrupts, &before_);
}

DeferredInterrupts::~DeferredInterrupts() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

void write_file(const fs::path& file, std::string_view bytes) {
  std::error_code ignored;
  if (!fs::is_other(file, ignored)) return Draft(file, bytes).commit();
  const FileDescriptor device(::open(file.c_str(), O_WRONLY | O_CLOEXEC));
  check_written(static_cast<bool>(device));
  write_all(device, bytes);
}

void rename_file(const fs::path& from, const fs::path& to) {
  check_written(::rename(from.c_str(), to.c_str()) == 0);
  sync_folder_of(to);
}

void make_folders(const fs::path& folder) {
  fs::path made;
  for (const fs::path& part : folder) {
    made /= part;
    std::error_code error;
    if (fs::create_directory(made, error)) sync_folder_of(made);
    require(!error, "cannot be made: ", error.message());
  }
}

}  // namespace tenon::detail
