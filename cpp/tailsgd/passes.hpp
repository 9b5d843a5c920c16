// Whole passes of fixed linear models over the data, in double precision whatever the data's type.
// Each refuses a CSR matrix that check_structure would.
#pragma once

#include <span>

#include "tailsgd/dataset.hpp"
#include "tailsgd/level.hpp"
#include "tailsgd/losses.hpp"
#include "tailsgd/parallel.hpp"

namespace tailsgd {

struct LinearModels {
  const double* weights;  // count × columns, a model after another
  const double* intercepts;
  std::size_t count;
};

// scores[i·count + k] = ⟨wₖ, xᵢ⟩ + bₖ.
template <Level>
void score_rows(const Matrix& matrix, LinearModels models, double* scores, std::size_t threads,
                Interrupt& interrupt);

// The same for column-major or CSC data, given as the matrix whose rows are its columns.
template <Level>
void score_columns(const Matrix& transposed, LinearModels models, double* scores,
                   std::size_t threads, Interrupt& interrupt);

// Returns Σ sᵢ·loss(⟨wₖ, xᵢ⟩ + bₖ, yᵢ) for each model k, which has its own target. Unless it is
// null, `gradients` gets each sum's gradient from the same pass: count × (columns + 1), b last.
template <Level>
std::vector<double> total_losses(const Dataset& data, const Loss& loss,
                                 std::span<const Target> targets, LinearModels models,
                                 double* gradients, std::size_t threads, Interrupt& interrupt);

}  // namespace tailsgd
