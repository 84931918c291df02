#pragma once

#include <cstddef>

// `count` is a multiple of 8.
void elu_by_hand(const float* x, float* y, std::size_t count, float alpha);
void mish_by_hand(const float* x, float* y, std::size_t count);
