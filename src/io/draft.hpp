#pragma once

/// How every file is written: all or nothing, even if the process is killed or the power fails.

#include <csignal>
#include <filesystem>
#include <string_view>

#include "io/file_descriptor.hpp"

namespace tenon::detail {

/// A file's next contents. They are on the disk, in the file's folder, until they replace it in one
/// step or are dropped. If the file is a link, they replace what it leads to.
///
/// A draft has no name until then, so the system frees it however the process ends. Some file
/// systems, such as NFS, cannot do that. There it has a hidden name, and the next save in the
/// folder removes it if its writer has died.
class Draft {
 public:
  /// The draft takes the owner and permissions of the file. If that is new, it takes those of
  /// `companion`, so that the weights of a private model are private too.
  Draft(const std::filesystem::path& file, std::string_view bytes,
        const std::filesystem::path& companion = {});
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  /// With links followed.
  const std::filesystem::path& file() const { return file_; }

  /// Returns once the replacement is on the disk.
  void commit() { commit_as(file_); }
  /// Likewise, under another name in the same folder.
  void commit_as(const std::filesystem::path& name);
  /// It may be true although committing threw, if only the folder could not be synced.
  bool is_committed() const { return is_committed_; }

 private:
  explicit Draft(const std::filesystem::path& file);

  void create(mode_t mode);
  bool link_as(const std::filesystem::path& name) const;

  std::filesystem::path file_;
  /// It is locked for as long as it is open, which tells other saves that its writer lives.
  FileDescriptor descriptor_;
  /// Empty while it has none.
  std::filesystem::path hidden_name_;
  bool is_committed_ = false;
};

/// While it lives, Ctrl-C and the like do not interrupt the calling thread; they arrive afterwards.
/// That lets a few renames finish together. No handler is installed or changed.
class DeferredInterrupts {
 public:
  DeferredInterrupts();
  DeferredInterrupts(const DeferredInterrupts&) = delete;
  DeferredInterrupts& operator=(const DeferredInterrupts&) = delete;
  ~DeferredInterrupts();

 private:
  sigset_t before_{};
};

/// A device or a pipe is written to, and anything else is replaced by a draft.
void write_file(const std::filesystem::path& file, std::string_view bytes);

// These two return once their work is on the disk.
void rename_file(const std::filesystem::path& from, const std::filesystem::path& to);
void make_folders(const std::filesystem::path& folder);

/// The names that drafts in this folder may have. A draft takes the first slot that is free.
std::filesystem::path hidden_draft_name(const std::filesystem::path& folder, int slot);
/// Removes a file that a `Draft` made, unless that still lives.
void remove_if_abandoned(const std::filesystem::path& file);

}  // namespace tenon::detail
