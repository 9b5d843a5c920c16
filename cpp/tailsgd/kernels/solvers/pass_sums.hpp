// The layout of the result of compute_pass_sums. Every entry is a sum over rows, times their
// weights.
#pragma once

#include "tailsgd/solvers/batch.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// With the dual a and the curvature c of each row's smoothed loss:
template <class T>
struct PassSums {
  enum Scalar {
    kLoss,
    kSmoothedLoss,
    kRowGap,  // loss − (a·z − conjugate(a)), the part of the duality gap that smoothing causes
    kSquaredDual,
    kCurvature,
    kCurvedRowCount,  // not weighted
    kScalarCount
  };

  // Divides `flat` into the parts below. A null `flat` only counts them.
  PassSums(const PassRequest& request, std::size_t columns, T* flat) {
    const auto take = [&](std::size_t count) {
      size += count;
      return flat ? std::span<T>(flat + size - count, count) : std::span<T>();
    };
    const std::size_t moment_count = request.hessian == HessianPart::none ? 0 : columns;
    scalars = take(kScalarCount);
    tangents = take((1 + request.fit_intercept) * (columns + 2));
    derivatives = take(request.steps.size());
    first_moments = take(moment_count);
    second_moments = take(request.hessian == HessianPart::full ? columns * columns : moment_count);
    dual_squares = take(request.sums_dual_squares ? columns : 0);
  }

  std::size_t size = 0;
  std::span<T> scalars;
  std::span<T> tangents;        // as combine_tangents takes them
  std::span<T> derivatives;     // of the smoothed loss along the direction, at each step
  std::span<T> first_moments;   // c·x
  std::span<T> second_moments;  // c·(x − center)·(x − center)ᵀ: its upper triangle, or its diagonal
  std::span<T> dual_squares;    // (a·x)²
};

}  // namespace tailsgd::TAILSGD_LEVEL
