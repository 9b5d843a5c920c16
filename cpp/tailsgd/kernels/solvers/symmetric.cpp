#include "tailsgd/kernels/solvers/symmetric.hpp"

#include <cmath>

namespace tailsgd::TAILSGD_LEVEL {
namespace {

constexpr std::size_t kTileHeight = 4, kWidth = kLanes<double>;

// A tile of out += sign·Σ left·rightᵀ, with every sum in a register.
template <std::size_t kVectors>
void add_tile(double sign, const double* left, const double* right, std::size_t count,
              std::size_t stride, double* out) {
  Vec<double> sums[kTileHeight][kVectors] = {};
  for (std::size_t k = 0; k < count; ++k, left += stride, right += stride) {
    for (std::size_t i = 0; i < kTileHeight; ++i) {
      for (std::size_t v = 0; v < kVectors; ++v) {
        sums[i][v] += left[i] * load<double>(right + v * kWidth);
      }
    }
  }
#pragma GCC unroll 4
  for (std::size_t i = 0; i < kTileHeight; ++i) {
#pragma GCC unroll 3
    for (std::size_t v = 0; v < kVectors; ++v) {
      double* to = out + i * stride + v * kWidth;
      store(to, load<double>(to) + sign * sums[i][v]);
    }
  }
}

}  // namespace

void Symmetric::add_outer_products(double sign, const double* vectors, std::size_t count,
                                   std::size_t first) {
  for (std::size_t i = first; i < order_; i += kTileHeight) {
    std::size_t j = i / kWidth * kWidth;
    const auto tiles = [&]<std::size_t kVectors>() {
      for (; j + (kVectors - 1) * kWidth < order_; j += kVectors * kWidth) {
        add_tile<kVectors>(sign, vectors + i, vectors + j, count, stride_, (*this)[i] + j);
      }
    };
    tiles.template operator()<3>();
    tiles.template operator()<2>();
    tiles.template operator()<1>();
  }
}

void Symmetric::factor(Interrupt& interrupt) {
  constexpr std::size_t kPanel = 16;
  constexpr double kRounding = 1e-14;
  Symmetric& u = *this;
  Vector min_pivots(order_);
  for (std::size_t i = 0; i < order_; ++i) min_pivots[i] = kRounding * u[i][i];
  // Raising the whole diagonal keeps errors from growing past a pivot that has been lost.
  for (std::size_t i = 0; i < order_; ++i) u[i][i] += min_pivots[i];

  for (std::size_t first = 0; first < order_; first += kPanel) {
    interrupt.check();
    const std::size_t end = std::min(first + kPanel, order_);
    for (std::size_t i = first; i < end; ++i) {
      for (std::size_t k = first; k < i; ++k) add_scaled(-u[k][i], u[k] + i, u[i] + i, order_ - i);
      const double root = std::sqrt(std::max(std::abs(u[i][i]), min_pivots[i]));
      const double inverse = 1 / root;
      for (std::size_t j = i + 1; j < order_; ++j) u[i][j] *= inverse;
      u[i][i] = root;
    }
    if (end < order_) add_outer_products(-1, u[first], kPanel, end);
  }
}

void Symmetric::solve(double* x) const {
  const Symmetric& u = *this;
  for (std::size_t i = 0; i < order_; ++i) {
    x[i] /= u[i][i];
    add_scaled(-x[i], u[i] + i + 1, x + i + 1, order_ - i - 1);
  }
  for (std::size_t i = order_; i-- > 0;) {
    x[i] = (x[i] - inner(u[i] + i + 1, x + i + 1, order_ - i - 1)) / u[i][i];
  }
}

}  // namespace tailsgd::TAILSGD_LEVEL
