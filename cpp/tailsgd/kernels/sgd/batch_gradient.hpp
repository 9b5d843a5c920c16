// What the oracle of a data set hands to an iterate.
#pragma once

#include <span>

#include "tailsgd/buffer.hpp"
#include "tailsgd/dataset.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// A stochastic gradient is  fullness·alpha·w + unit·Σ slopes[i]·(row i, 1).
template <class M, class T>
struct BatchGradient {
  const M& matrix;
  const Dataset& data;
  std::span<const std::size_t> rows;  // those whose slope is not zero
  const T* slopes;                    // times their rows' weights
  double unit;
  double fullness;  // below one for a short batch, which must not get a whole batch's penalty
  double slope_sum;
  // If the metric couples columns, Σ slopes[i]·(row i) at those columns. The iterate zeroes them.
  T* combined;

  double weight(std::size_t i) const { return data.weight(rows[i]); }
};

// Work space that all of a run's models share.
template <class T>
struct Scratch {
  Buffer<T> block, whitened, spread, slopes;
  Buffer<double> numbers, unprojected;
};

}  // namespace tailsgd::TAILSGD_LEVEL
