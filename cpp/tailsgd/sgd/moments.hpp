// The statistics of the columns from which step sizes are chosen.
#pragma once

#include <span>

#include "tailsgd/dataset.hpp"
#include "tailsgd/level.hpp"
#include "tailsgd/parallel.hpp"

namespace tailsgd {

struct MomentTotals {
  std::uint64_t nonzeros;  // the same for dense and sparse storage of the same numbers
  double squares;          // Σ sᵢ·‖xᵢ‖², which is not finite if any value is not
};

// Adds Σ sᵢ·xᵢⱼ to table[2j] and Σ sᵢ·xᵢⱼ² to table[2j + 1]. With one thread, sparse rows in
// column order cost O(their entries). Their totals alone, with a null table, are far quicker.
template <Level>
MomentTotals add_moments(const Dataset& data, double* table, std::size_t threads,
                         Interrupt& interrupt);

// An estimate of the same table, from one row in every `period`.
template <Level>
void add_sample_moments(const Dataset& data, double* table, std::size_t period);

// Σ sᵢ·(zᵢ, 1)·(zᵢ, 1)ᵀ over at most `max_row_count` random rows, as a square matrix. zᵢ holds
// xᵢⱼ − centers[k], clipped to ±limits[k], for each of the increasing j = columns[k].
template <Level>
std::vector<double> sum_sample_products(const Dataset& data, std::span<const std::uint64_t> columns,
                                        const double* centers, const double* limits,
                                        std::size_t max_row_count);

// The triangular R with R·Rᵀ = A⁻¹, for a positive definite A of this order. LAPACK's result
// would depend on how many cores the machine has.
std::vector<double> inverse_root(std::span<const double> matrix, std::size_t order);

}  // namespace tailsgd
