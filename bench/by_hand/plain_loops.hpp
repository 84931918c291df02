#pragma once

// The peers of the operators in docs/examples/loop_bodies.hpp: the loops that one would write by
// hand. They are compiled with -O3 -march=native -ffast-math, and threaded with OpenMP.

namespace plain {

void set_threads(int threads);

void energy(int n, const float* x, const float* m, float* energy);
void gaussian_product(int n, int m, const float* x, const float* z, const float* w, float* y);
void wave(int side, int steps, const float* start, const float* c, float* last);
void selective_scan(int length, int channels, int states, const float* x, const float* dt,
                    const float* a, const float* b, const float* c, float* y);
/// Its heads have 64 elements.
void gated_delta_rule(int heads, int length, const float* q, const float* k, const float* v,
                      const float* decay, const float* rate, float* y);
void deposit(int n, int side, const float* x, const float* y, const float* mass, float* density);

}  // namespace plain
