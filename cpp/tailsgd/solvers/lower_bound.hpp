// The Fenchel lower bound on the optimum F*, which every solver's duality gap uses.
//
// Each row's loss lies above the tangent a·z − conjugate(a), for any dual a that is a slope of the
// loss. The mean of one tangent a row is an affine minorant of the mean loss, and the minimum of
// the minorant plus the penalty over the domain is at most F*.
#pragma once

#include <span>
#include <vector>

#include "tailsgd/domains.hpp"

namespace tailsgd {

// The mean loss is at least offset + ⟨slope, w⟩ for every w and, if it is fitted, every b.
struct Minorant {
  double offset;
  std::vector<double> slope;
};

// `sums` holds the coefficients of w, of b and of 1 in a sum of tangents. With an intercept it
// holds two such sums, of the positive and of the negative duals. The one with the larger
// coefficient of b is scaled down so that sum(dual) = 0, which is valid because no loss is
// negative.
Minorant combine_tangents(std::span<const double> sums, bool fit_intercept, double total_weight);

// The minimum over the domain of offset + ⟨slope, w⟩ + (alpha/2)·‖w‖², or −∞ if there is none.
double compute_lower_bound(const Minorant& minorant, double alpha, const Domain& domain);

// The convex combination of a few minorants that gives the best bound without a domain. It cancels
// slopes along columns so large that no single minorant has a slope small enough for a proof.
Minorant mix_minorants(std::span<const Minorant> minorants, double alpha);

// Whether F* can be bounded: that needs a penalty, or a domain that is known to be bounded.
bool has_lower_bound(double alpha, const Domain& domain);

// Entry j of a slope is only known to within kSlopeRounding·‖(aᵢ·xᵢⱼ)ᵢ‖, in the rows' weighted
// norm.
inline constexpr double kSlopeRounding = 0x1p-49;

// Whether that uncertainty, which the bound squares and divides by alpha, matters beside `gap`.
inline bool is_rounding_significant(double squared_row_norm, double squared_dual, double alpha,
                                    double gap) {
  constexpr double kNegligibleFraction = 1e-3;
  return kSlopeRounding * kSlopeRounding * squared_row_norm * squared_dual >
         kNegligibleFraction * alpha * gap;
}

// Moves each entry of the slope towards −alpha·wⱼ within its uncertainty, and lowers the offset by
// what that can change near w. The result is exact for data that differs from X by rounding.
// Without this, a column of magnitude 1e16 has no proof. squares[j] is the mean of (aᵢ·xᵢⱼ)².
void absorb_rounding(Minorant& minorant, double alpha, const double* w, const double* squares);

}  // namespace tailsgd
