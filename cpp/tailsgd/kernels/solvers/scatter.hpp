// One thread's part of Σ factorᵢ·(xᵢ − center)·(xᵢ − center)ᵀ.
#pragma once

#include <cmath>

#include "tailsgd/kernels/solvers/symmetric.hpp"

namespace tailsgd::TAILSGD_LEVEL {

inline constexpr std::size_t kPanelRows = 48;  // outer products that are added together

class ScatterSum {
 public:
  ScatterSum(const double* center, std::size_t columns)
      : center_(center), sum_(columns), panel_(kPanelRows * sum_.stride()) {}

  template <class T>
  void add(DenseRow<T> row, double factor, Interrupt& interrupt) {
    double* to = &panel_[pending_count_ * sum_.stride()];
    const double root = std::sqrt(factor);
    for_each_vector<double>(row.size, [&](std::size_t j, auto read) {
      store(to + j, root * (read(row.values) - read(center_)));
    });
    if (++pending_count_ < kPanelRows) return;
    flush();
    interrupt.check();
  }

  // Adds each pair of entries once, on whichever side of the diagonal their order puts it.
  template <class T, class Index>
  void add(SparseRow<T, Index> row, double factor, Interrupt& interrupt) {
    constexpr std::size_t kLongRow = 256;
    if (row.size > kLongRow) interrupt.check();
    sparse_weight_ += factor;
    while (row.size >= 4) add_last_entries<4>(row, factor);
    while (row.size >= 1) add_last_entries<1>(row, factor);
  }

  // Sparse rows are centered here, which needs the weighted mean of all rows.
  Symmetric& finish(const double* mean) {
    flush();
    for (std::size_t i = 0; sparse_weight_ > 0 && i < sum_.order(); ++i) {
      for (std::size_t j = i; j < sum_.order(); ++j) {
        const double shift = mean[i] * center_[j] + center_[i] * (mean[j] - center_[j]);
        sum_[i][j] += sum_[j][i] - sparse_weight_ * shift;
      }
    }
    return sum_;
  }

 private:
  // Takes entries off the end of the row, and pairs each with itself (halved) and those before it.
  template <std::size_t kCount, class Row>
  [[gnu::always_inline]] void add_last_entries(Row& row, double factor) {
    row.size -= kCount;
    const Row last{row.values + row.size, row.columns + row.size, kCount};
    double *sums[kCount], scaled[kCount];
    for (std::size_t k = 0; k < kCount; ++k) {
      sums[k] = sum_[static_cast<std::size_t>(last.columns[k])];
      scaled[k] = factor * last.values[k];
      for (std::size_t i = 0; i <= k; ++i) {
        sums[k][last.columns[i]] += scaled[k] * last.values[i] * (i == k ? 0.5 : 1);
      }
    }
    for_each_entry(row, [&](std::size_t j, double value) {
      for (std::size_t k = 0; k < kCount; ++k) sums[k][j] += scaled[k] * value;
    });
  }

  void flush() {
    if (pending_count_ > 0)
      sum_.add_outer_products(1, panel_.data(), std::exchange(pending_count_, 0));
  }

  const double* center_;
  Symmetric sum_;
  Vector panel_;
  std::size_t pending_count_ = 0;
  double sparse_weight_ = 0;
};

}  // namespace tailsgd::TAILSGD_LEVEL
