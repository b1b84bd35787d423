// Matrix products and transposes. Each entry of a product adds its terms in order, so
// its bits depend on neither the blocks nor the tiles.
#pragma once

#include "vector.h"

namespace skort {
namespace {

// A block of the result fills most of the registers.
constexpr int kBlockVectors = kRegisters == 32 ? 4 : 2;
constexpr int block_rows(int vectors) { return vectors == kBlockVectors ? 6 : 8; }
// The part of the right matrix that a column of blocks reads stays in the first cache.
constexpr Int kPanelBytes = 24 << 10;

template <class T>
struct Block {
  const T* left;
  Int left_row_step, left_step;
  const T* right;
  Int right_step;
  T* out;
  Int out_step, depth;
  bool adds;  // to what `out` holds
};

template <class T, int kRows, int kVectors>
__attribute__((noinline)) void multiply_block(const Block<T>& block) {
  Vector<T> sums[kRows][kVectors];
  const auto each = [&](auto action) SKORT_INLINE {
    SKORT_UNROLL
    for (int i = 0; i < kRows; ++i) {
      SKORT_UNROLL
      for (int j = 0; j < kVectors; ++j) action(sums[i][j], i, j * kLanes<T>);
    }
  };
  T* const out = block.out;
  const Int out_step = block.out_step, row_step = block.left_row_step;
  if (block.adds) {
    each([&](Vector<T>& sum, int i, Int j)
             SKORT_INLINE { sum = load(out + i * out_step + j); });
  } else {
    each([&](Vector<T>& sum, int, Int) SKORT_INLINE { sum = Vector<T>{}; });
  }
  const T *left = block.left, *right = block.right;
  for (Int k = block.depth; k > 0; --k) {
    each([&](Vector<T>& sum, int i, Int j)
             SKORT_INLINE { sum += left[i * row_step] * load(right + j); });
    left += block.left_step;
    right += block.right_step;
  }
  each([&](Vector<T>& sum, int i, Int j)
           SKORT_INLINE { store(out + i * out_step + j, sum); });
}

template <class T, int kVectors>
void multiply_panel(Block<T> block, Int n_rows) {
  while (n_rows > 0) {
    const Int height = even_block(n_rows, block_rows(kVectors));
    with_constant<block_rows(kVectors)>(
        height, [&](auto rows) { multiply_block<T, rows, kVectors>(block); });
    block.left += height * block.left_row_step;
    block.out += height * block.out_step;
    n_rows -= height;
  }
}

template <class T>
void product(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out), a(call, in.a), b(call, in.b);
  const Int n_rows = rows.end - rows.begin, n_vectors = vectors_in<T>(b.columns);
  const Int row_step = in.p ? 1 : a.stride, step = in.p ? a.stride : 1;
  // A copy of the panel is padded, and takes fewer of the cache's sets.
  const bool packs = call.buffers[in.b].input != kNone ||
                     (n_rows >= 32 && b.stride * Int(sizeof(T)) >= 8 * kLine);
  alignas(kLine) T panel[kPanelBytes / sizeof(T)];
  constexpr Int kDepth = kPanelBytes / (kBlockVectors * kVectorBytes);
  Int k = 0;
  do {  // a depth of zero still gives zeros
    const Int depth = b.rows - k <= kDepth + !packs * kDepth / 3
                          ? b.rows - k
                          : even_block(b.rows - k, kDepth);
    for (Int j = 0, width; j < n_vectors; j += width) {
      width = even_block(n_vectors - j, kBlockVectors);
      Block<T> block{a.data + rows.begin * row_step + k * step,
                     row_step,
                     step,
                     b[k] + j * kLanes<T>,
                     b.stride,
                     out[rows.begin] + j * kLanes<T>,
                     out.stride,
                     depth,
                     k > 0};
      with_constant<kBlockVectors>(width, [&](auto vectors) {
        if (packs) {
          for (Int i = 0; i < depth; ++i) {
            SKORT_UNROLL
            for (int v = 0; v < vectors.value; ++v) {
              const T* from = block.right + i * b.stride + v * kLanes<T>;
              store(panel + (i * vectors + v) * kLanes<T>, load_before(from, b.end()));
            }
          }
          block.right = panel;
          block.right_step = vectors * kLanes<T>;
        }
        multiply_panel<T, vectors>(block, n_rows);
      });
    }
    k += depth;
  } while (k < b.rows);
}

// Fills a cache line of each row at a time, from lines that then stay in the cache.
template <class T>
void transpose(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out), a(call, in.a);
  constexpr Int kSide = kLine / sizeof(T);
  for (Int first = 0; first < out.columns; first += kSide) {
    const Int n = least(kSide, out.columns - first);
    for (Int i = rows.begin; i < rows.end; ++i) {
      T* to = out[i] + first;
      const T* from = a[first] + i;
      if (n == kSide) {
        SKORT_UNROLL
        for (Int j = 0; j < kSide; ++j) to[j] = from[j * a.stride];
      } else {
        for (Int j = 0; j < n; ++j) to[j] = from[j * a.stride];
      }
    }
  }
}

}  // namespace
}  // namespace skort
