// Products with the design matrix, whose row i is (xᵢ, 1).
#pragma once

#include "tailsgd/kernels/solvers/symmetric.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// A model is a Vector from zeros(): the weights, then the intercept, then padding. `factors` has
// one number a row, and rows whose factor is zero are not read.
class Design {
 public:
  Design(const Matrix& matrix, std::size_t threads, Interrupt& interrupt);

  const Matrix& matrix;
  const std::size_t rows, columns;
  Interrupt* interrupt;  // of the current call

  Vector zeros() const { return allocate(padded(columns + 1)); }
  Vector per_row(double value = 0) const { return allocate(rows, value); }
  Vector model(std::span<const double> entries) const;

  // out[i] = ⟨(xᵢ, 1), model⟩.
  void score(const Vector& model, double* out);
  // Σ factorᵢ·(xᵢ, 1).
  Vector combine(const double* factors);
  // Σ factorᵢ·(xᵢ, 1)·⟨(xᵢ, 1), model⟩.
  Vector gram_product(const double* factors, const Vector& model);
  // Σ factorᵢ·xᵢ², entry by entry. A column repeated within a row is squared a value at a time.
  Vector squares(const double* factors);
  // Σ factorᵢ·(xᵢ − mean)·(xᵢ − mean)ᵀ, where `mean` is weighted by the factors. Dense rows are
  // centred before they are multiplied, so a column's offset costs no digits.
  Symmetric scatter(const double* factors, const Vector& mean);
  // ⟨xᵢ, xⱼ⟩ for each pair of rows.
  Symmetric row_products();

  // The rows read so far, in units of all of them.
  double passes() const { return static_cast<double>(rows_read_) / static_cast<double>(rows); }
  void count_rows(std::size_t count) { rows_read_ += count; }

 private:
  // Filling a few large vectors takes long enough to delay Ctrl-C.
  Vector allocate(std::size_t size, double value = 0) const {
    interrupt->check();
    return Vector(size, value);
  }

  template <class Body>
  void sweep_active(const double* factors, std::size_t parts, Body body);
  template <class Body>
  Vector sum_active(const double* factors, Body body);

  std::size_t parts_, rows_read_ = 0;
};

}  // namespace tailsgd::TAILSGD_LEVEL
