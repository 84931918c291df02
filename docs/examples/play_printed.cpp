/// Plays raw f32 samples from the standard input through a model that was printed as `amp.cpp`.
/// `docs/deploying/ahead-of-time.md` says how to build it.

#include <cstdio>

#include "amp.hpp"

static printed::Amp amp;

int main() {
  float samples[printed::Amp::block];
  while (const int count = std::fread(samples, sizeof(float), printed::Amp::block, stdin)) {
    // This line is what an audio callback would hold.
    const char* error = amp.run(samples, samples, count);
    if (error != nullptr) {
      std::fprintf(stderr, "%s\n", error);
      return 1;
    }
    std::fwrite(samples, sizeof(float), count, stdout);
  }
}
