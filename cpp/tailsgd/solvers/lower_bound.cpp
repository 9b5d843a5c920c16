#include "tailsgd/solvers/lower_bound.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tailsgd {
namespace {

using Slope = std::span<const double>;

double compute_inner_product(Slope a, Slope b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

// Each overload is the minimum of ⟨slope, w⟩ over a domain.
double minimize_linear(const auto&, Slope) { return -INFINITY; }

double minimize_linear(const Ball& ball, Slope slope) {
  return -ball.radius * std::sqrt(compute_inner_product(slope, slope));
}

double minimize_linear(const Box& box, Slope slope) {
  double sum = 0;
  for (std::size_t j = 0; j < slope.size(); ++j) {
    if (slope[j] != 0) sum += slope[j] * (slope[j] > 0 ? box.lower_at(j) : box.upper_at(j));
  }
  return sum;
}

double minimize_linear(const L1Ball& ball, Slope slope) {
  const auto [minimum, maximum] = std::ranges::minmax(slope);
  return -ball.radius * std::max(-minimum, maximum);
}

double minimize_linear(const Simplex& simplex, Slope slope) {
  return simplex.total * std::ranges::min(slope);
}

using Numbers = std::vector<long double>;

// Solves a small system whose rows end in their right-hand sides. A singular one gives NaN or ±∞.
Numbers solve_system(std::vector<Numbers> rows) {
  Numbers solution(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::swap(rows[i], *std::ranges::max_element(rows.begin() + i, rows.end(), {},
                                                 [&](auto& row) { return std::abs(row[i]); }));
    for (std::size_t k = 0; k < rows.size(); ++k) {
      const long double factor = k == i ? 0 : rows[k][i] / rows[i][i];
      for (std::size_t j = i; j <= rows.size(); ++j) rows[k][j] -= factor * rows[i][j];
    }
  }
  for (std::size_t i = 0; i < rows.size(); ++i) solution[i] = rows[i].back() / rows[i][i];
  return solution;
}

}  // namespace

// The bound is quadratic in the weights, so this solves the optimality conditions on each support.
Minorant mix_minorants(std::span<const Minorant> minorants, double alpha) {
  const std::size_t count = minorants.size();
  std::vector<Numbers> gram(count, Numbers(count));
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      gram[i][j] = gram[j][i] =
          compute_inner_product(minorants[i].slope, minorants[j].slope) / alpha;
    }
  }
  Numbers best(count);
  long double best_bound = -INFINITY;
  for (std::size_t support = 1; support < std::size_t{1} << count; ++support) {
    // The unknowns are the weights and the multiplier of their sum.
    std::vector<Numbers> rows(count + 1, Numbers(count + 2, 1));
    rows[count][count] = 0;
    for (std::size_t i = 0; i < count; ++i) {
      std::ranges::copy(gram[i], rows[i].begin());
      rows[i].back() = minorants[i].offset;
      if (!(support >> i & 1)) std::ranges::fill(rows[i], 0), rows[i][i] = 1;
    }
    Numbers weights = solve_system(std::move(rows));
    long double bound = 0;
    for (std::size_t i = 0; i < count; ++i) {
      if (!(support >> i & 1)) weights[i] = 0;
    }
    for (std::size_t i = 0; i < count; ++i) {
      const auto product =
          std::inner_product(gram[i].begin(), gram[i].end(), weights.begin(), 0.0L);
      bound += weights[i] >= 0 ? weights[i] * (minorants[i].offset - product / 2) : NAN;
    }
    if (bound > best_bound) best_bound = bound, best = std::move(weights);
  }
  const long double total = std::accumulate(best.begin(), best.begin() + count, 0.0L);
  Minorant mixture{0, std::vector<double>(minorants[0].slope.size())};
  for (std::size_t i = 0; i < count; ++i) {
    const auto weight = static_cast<double>(best[i] / total);
    mixture.offset += weight * minorants[i].offset;
    for (std::size_t j = 0; j < mixture.slope.size(); ++j) {
      mixture.slope[j] += weight * minorants[i].slope[j];
    }
  }
  return mixture;
}

Minorant combine_tangents(std::span<const double> sums, bool fit_intercept, double total_weight) {
  const std::size_t size = sums.size() / (1 + fit_intercept), columns = size - 2;
  const double *positive = sums.data(), *negative = positive + (fit_intercept ? size : 0);
  double factors[2] = {1 / total_weight, 0};
  if (fit_intercept) {
    const double dual_sums[2] = {positive[columns], -negative[columns]};
    for (const int side : {0, 1}) {
      const bool is_larger = dual_sums[side] > dual_sums[1 - side];
      factors[side] = (is_larger ? dual_sums[1 - side] / dual_sums[side] : 1) / total_weight;
    }
  }
  const auto combine = [&](std::size_t j) {
    return factors[0] * positive[j] + factors[1] * negative[j];
  };
  Minorant minorant{combine(columns + 1), std::vector<double>(columns)};
  for (std::size_t j = 0; j < columns; ++j) minorant.slope[j] = combine(j);
  return minorant;
}

double compute_lower_bound(const Minorant& minorant, double alpha, const Domain& domain) {
  const double offset = minorant.offset;
  const Slope slope = minorant.slope;
  if (!std::isfinite(offset + compute_inner_product(slope, slope))) return -INFINITY;
  if (alpha > 0 && std::holds_alternative<Unconstrained>(domain)) {
    return offset - compute_inner_product(slope, slope) / (2 * alpha);
  }
  std::vector<double> w(slope.size());
  std::ranges::transform(slope, w.begin(), [&](double entry) { return -entry / alpha; });
  if (!std::ranges::all_of(w, [](double entry) { return std::isfinite(entry); })) {
    return offset +
           std::visit([&](const auto& set) { return minimize_linear(set, slope); }, domain);
  }
  project(domain, w);
  return offset + compute_inner_product(slope, w) + alpha / 2 * compute_inner_product(w, w);
}

bool has_lower_bound(double alpha, const Domain& domain) {
  if (alpha > 0) return true;
  if (const Box* box = std::get_if<Box>(&domain)) {
    return std::ranges::min(box->lower) > -INFINITY && std::ranges::max(box->upper) < INFINITY;
  }
  return !std::holds_alternative<Unconstrained>(domain) &&
         !std::holds_alternative<CustomDomain>(domain);
}

void absorb_rounding(Minorant& minorant, double alpha, const double* w, const double* squares) {
  for (std::size_t j = 0; j < minorant.slope.size(); ++j) {
    const double uncertainty = kSlopeRounding * std::sqrt(squares[j]);
    minorant.slope[j] -= std::clamp(minorant.slope[j] + alpha * w[j], -uncertainty, uncertainty);
    minorant.offset -= 2 * uncertainty * std::abs(w[j]);
  }
}

}  // namespace tailsgd
