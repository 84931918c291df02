/// The package's `tenon` command. It is in the package's library, since a program of its own would
/// hold all of Tenon again.

#include "bindings/c/handles.hpp"

extern "C" int tenon_command_line(int argc, char** argv) {
  return tenon::run_command_line(argc, argv, tenon::bindings::library().all);
}
