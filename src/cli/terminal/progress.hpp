#pragma once

#include <cstdio>

#include <fmt/core.h>
#include <unistd.h>

namespace tenon::cli {

/// One line of the terminal, which is blank again afterwards. A pipe or a file gets nothing.
class Progress {
 public:
  Progress() = default;
  /// For work that cannot tell how far it has come.
  explicit Progress(std::string_view stage) { draw(fmt::format("{}...", stage)); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { draw({}); }

  /// `share` is from 0 to 1. A call that would show nothing new costs no system call.
  void show(std::string_view stage, double share) {
    constexpr int width = 30;
    if (!is_terminal_) return;
    const std::string filled(static_cast<std::size_t>(share * width), '#');
    draw(fmt::format("[{:.<{}}] {:3.0f}% {}", filled, width, 100 * share, stage));
  }
  void show(std::string_view stage, std::size_t done, std::size_t all) {
    show(stage, static_cast<double>(done) / static_cast<double>(all));
  }

 private:
  void draw(std::string line) {
    if (!is_terminal_ || line == shown_) return;
    std::fprintf(stderr, "\r%-*s\r", static_cast<int>(shown_.size()), line.c_str());
    shown_ = std::move(line);
  }

  bool is_terminal_ = ::isatty(STDERR_FILENO) != 0;
  std::string shown_;
};

}  // namespace tenon::cli
