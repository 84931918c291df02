#pragma once

/// Runs printed kernels on the host. The threads of a block are fibres, and each goes as far as it
/// can before the next one starts. So a missing barrier shows as a wrong result, and one that not
/// all threads reach stops the test.

namespace tenon::test::gpu {

/// What a compiled module exports for each kernel.
struct Entry {
  unsigned threads;
  unsigned parameter_bytes;
  void (*run)(const void* parameters);
};

struct ThreadPosition {
  struct Index {
    unsigned x;
  };
  Index thread;
  Index block;
  Index threads;
  Index blocks;
  unsigned char* shared;
};

void run_grid(const Entry& kernel, const void* parameters, unsigned blocks, unsigned shared_bytes);

}  // namespace tenon::test::gpu

extern "C" {

/// That of the thread which is running.
extern tenon::test::gpu::ThreadPosition tenon_double_position;

void tenon_double_block_barrier();
void tenon_double_warp_barrier(unsigned mask);
/// A warp barrier that returns what each lane of the mask has shown, and null for the others. They
/// must meet at another before any of them changes that.
const void* const* tenon_double_show_to_warp(unsigned mask, const void* own);
}
