// Operations on a block of rows and several models, which share loads between them.
//
// `rows` is anything with size() whose [i] is a row number.
#pragma once

#include <bit>

#include "tailsgd/kernels/rows.hpp"

namespace tailsgd::TAILSGD_LEVEL {

struct ConsecutiveRows {
  std::size_t first, count;
  std::size_t size() const { return count; }
  std::size_t operator[](std::size_t i) const { return first + i; }
};

// Weight j of model k is data[k·model_stride + j·feature_stride]. Each model is contiguous, except
// that sparse rows also take a feature stride of feature_stride(models), or of 2 for a single
// model. A vector's worth of padding must then follow the table.
template <class W>
struct WeightTable {
  const W* data;
  std::size_t models, model_stride, feature_stride;
};

// Keeps a feature's weights within as few cache lines as possible.
constexpr std::size_t feature_stride(std::size_t models) {
  return std::min(padded(models), std::bit_ceil(std::max<std::size_t>(models, 4)));
}

// The scores of block row i go to data[k·stride + i].
struct ScoreTable {
  double* data;
  std::size_t stride;
};

inline constexpr std::size_t kTileRows = 4;

// The sums of four vectors, sharing the shuffles between them.
template <class V>
[[gnu::always_inline]] inline void store_sums(double* to, V a, V b, V c, V d) {
  using T = std::remove_cvref_t<decltype(a[0])>;
  constexpr std::size_t kNarrow = 16 / sizeof(T);
  const auto pair_sums = [](Vec<T, kNarrow> x, Vec<T, kNarrow> y) {
    if constexpr (kNarrow == 4) {
      return Vec<T, 4>{x[0], x[2], y[0], y[2]} + Vec<T, 4>{x[1], x[3], y[1], y[3]};
    } else {
      return Vec<T, 2>{x[0], y[0]} + Vec<T, 2>{x[1], y[1]};
    }
  };
  const auto ab = pair_sums(fold_to<kNarrow>(a), fold_to<kNarrow>(b));
  const auto cd = pair_sums(fold_to<kNarrow>(c), fold_to<kNarrow>(d));
  if constexpr (kNarrow == 4) {
    const Vec<float, 4> sums = pair_sums(ab, cd);
    for (std::size_t lane = 0; lane < 4; ++lane) to[lane] = sums[lane];
  } else {
    to[0] = ab[0], to[1] = ab[1], to[2] = cd[0], to[3] = cd[1];
  }
}

// kTileRows rows against kModels models, with every partial sum in a register.
template <std::size_t kModels, class W, class T>
[[gnu::always_inline]] inline void score_tile(const T* const* x, std::size_t columns, const W* w,
                                              std::size_t model_stride, ScoreTable out) {
  Vec<W> sums[kModels][kTileRows] = {};
  for_each_vector<W>(columns, [&](std::size_t, auto read) __attribute__((always_inline)) {
    Vec<W> weights[kModels];
    for (std::size_t k = 0; k < kModels; ++k) weights[k] = read(w + k * model_stride);
    for (std::size_t i = 0; i < kTileRows; ++i) {
      const Vec<W> values = read(x[i]);
      for (std::size_t k = 0; k < kModels; ++k) sums[k][i] += values * weights[k];
    }
  });
  for (std::size_t k = 0; k < kModels; ++k) {
    store_sums(out.data + k * out.stride, sums[k][0], sums[k][1], sums[k][2], sums[k][3]);
  }
}

struct NoPrefetch {
  void operator()(std::size_t) const {}
};

// Scores each row under each model. ahead(i) is called before row i is read, to prefetch.
template <class W, class T, class Rows, class Ahead = NoPrefetch>
void score_block(const DenseMatrix<T>& matrix, const Rows& rows, WeightTable<W> w, ScoreTable out,
                 Ahead&& ahead = {}) {
  constexpr std::size_t kTileModels = 3;  // 12 sums, 3 weights and a row fill 16 registers
  const std::size_t tiled = rows.size() / kTileRows * kTileRows;
  for (std::size_t i = 0; i < tiled; i += kTileRows) {
    const T* x[kTileRows];
    for (std::size_t r = 0; r < kTileRows; ++r) {
      ahead(i + r);
      x[r] = matrix[rows[i + r]].values;
    }
    std::size_t k = 0;
    const auto tiles = [&]<std::size_t kModels>() __attribute__((always_inline)) {
      for (; k + kModels <= w.models; k += kModels) {
        score_tile<kModels>(x, matrix.columns, w.data + k * w.model_stride, w.model_stride,
                            {out.data + k * out.stride + i, out.stride});
      }
    };
    tiles.template operator()<kTileModels>();
    tiles.template operator()<2>();
    tiles.template operator()<1>();
  }
  for (std::size_t i = tiled; i < rows.size(); ++i) {
    ahead(i);
    for (std::size_t k = 0; k < w.models; ++k) {
      out.data[k * out.stride + i] = dot(matrix[rows[i]], w.data + k * w.model_stride);
    }
  }
}

// One sparse row against up to kVectors vectors' worth of models, stored feature by feature.
template <std::size_t kVectors, class W, class Row>
void score_across_models(Row row, WeightTable<W> w, std::size_t first_model, ScoreTable out) {
  Vec<W> sums[kVectors] = {};
  for_each_entry(row, [&](std::size_t j, W value) {
    const W* weights = w.data + j * w.feature_stride + first_model;
    for (std::size_t v = 0; v < kVectors; ++v) sums[v] += value * load<W>(weights + v * kLanes<W>);
  });
  W scores[kVectors * kLanes<W>];
  for (std::size_t v = 0; v < kVectors; ++v) store(scores + v * kLanes<W>, sums[v]);
  for (std::size_t k = first_model; k < std::min(w.models, first_model + std::size(scores)); ++k) {
    out.data[k * out.stride] = scores[k - first_model];
  }
}

template <class W, class T, class Index, class Rows, class Ahead = NoPrefetch>
void score_block(const CsrMatrix<T, Index>& matrix, const Rows& rows, WeightTable<W> w,
                 ScoreTable out, Ahead&& ahead = {}) {
  for (std::size_t i = 0; i < rows.size(); ++i) {
    ahead(i);
    const auto row = matrix[rows[i]];
    if (w.feature_stride == 1) {
      for (std::size_t k = 0; k < w.models; ++k) {
        out.data[k * out.stride + i] = dot(row, w.data + k * w.model_stride);
      }
      continue;
    }
    if (w.feature_stride == 2) {
      out.data[i] = dot<2>(row, w.data);
      continue;
    }
    std::size_t k = 0;
    const auto groups = [&]<std::size_t kVectors>() __attribute__((always_inline)) {
      for (; k + (kVectors - 1) * kLanes<W> < w.models; k += kVectors * kLanes<W>) {
        score_across_models<kVectors>(row, w, k, {out.data + i, out.stride});
      }
    };
    groups.template operator()<4>();
    groups.template operator()<2>();
    groups.template operator()<1>();
  }
}

// sum += Σ factors[i]·(row i), where `sum` is padded. Dense rows are added a strip of columns at a
// time, with the strip in registers.
template <class W, class T, class Rows>
void add_block(const DenseMatrix<T>& matrix, const Rows& rows, const W* factors, W* sum) {
  std::size_t j = 0;
  const auto strip = [&]<std::size_t kVectors, bool kLast>() __attribute__((always_inline)) {
    Vec<W> sums[kVectors];
#pragma GCC unroll 8
    for (std::size_t v = 0; v < kVectors; ++v) sums[v] = load<W>(sum + j + v * kLanes<W>);
    const std::size_t tail = matrix.columns - j - (kVectors - 1) * kLanes<W>;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const T* x = matrix[rows[i]].values + j;
#pragma GCC unroll 8
      for (std::size_t v = 0; v < kVectors; ++v, x += kLanes<W>) {
        sums[v] += factors[i] * (kLast && v + 1 == kVectors ? load_first<W>(x, tail) : load<W>(x));
      }
    }
#pragma GCC unroll 8
    for (std::size_t v = 0; v < kVectors; ++v) store(sum + j + v * kLanes<W>, sums[v]);
  };
  constexpr std::size_t kStrip = 8;
  if (rows.size() == 0) return;
  for (; j + kStrip * kLanes<W> < matrix.columns; j += kStrip * kLanes<W>) {
    strip.template operator()<kStrip, false>();
  }
  const std::size_t vectors = (matrix.columns - j + kLanes<W> - 1) / kLanes<W>;
  [&]<std::size_t... kLess>(std::index_sequence<kLess...>) __attribute__((always_inline)) {
    ((vectors == kLess + 1 ? strip.template operator()<kLess + 1, true>() : void()), ...);
  }(std::make_index_sequence<kStrip>{});
}

template <class W, class T, class Index, class Rows>
void add_block(const CsrMatrix<T, Index>& matrix, const Rows& rows, const W* factors, W* sum) {
  for (std::size_t i = 0; i < rows.size(); ++i) axpy(factors[i], matrix[rows[i]], sum);
}

}  // namespace tailsgd::TAILSGD_LEVEL
