#include <csignal>

#include <tenon/cli.hpp>

int main(int argc, char** argv) {
  // A write beyond `ulimit -f` then fails with a message, as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  return tenon::run_command_line(argc, argv, tenon::all_formats);
}
