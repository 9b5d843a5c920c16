// Checks of a matrix. Outside passes.hpp, functions assume one that passed check_structure.
#pragma once

#include <span>

#include "tailsgd/level.hpp"
#include "tailsgd/matrix.hpp"
#include "tailsgd/parallel.hpp"

namespace tailsgd {

// Refuses CSR arrays that would send a read or write out of bounds.
template <Level>
void check_structure(const Matrix& matrix, std::size_t threads, Interrupt& interrupt);

// The same for a few rows of a matrix that passed before, and may have been changed since.
void check_rows(const Matrix& matrix, std::span<const std::size_t> rows);

// Refuses a NaN or an infinity, naming its place.
template <Level>
void check_finite(const Matrix& matrix, std::size_t threads, Interrupt& interrupt);

}  // namespace tailsgd
