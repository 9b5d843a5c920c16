#include "tailsgd/validation.hpp"

#include <cmath>

#include "tailsgd/errors.hpp"
#include "tailsgd/kernels/batch.hpp"
#include "tailsgd/kernels/checked_sweep.hpp"

namespace tailsgd {

using namespace TAILSGD_LEVEL;

template <>
void check_structure<kLevel>(const Matrix& matrix, std::size_t threads, Interrupt& interrupt) {
  if (!is_sparse(matrix)) return;
  checked_sweep(matrix, sweep_parts(matrix, threads), interrupt, [](auto&&...) {});
}

template <>
void check_finite<kLevel>(const Matrix& matrix, std::size_t threads, Interrupt& interrupt) {
  sweep(matrix, sweep_parts(matrix, threads), interrupt,
        []<class M>(const M& typed, auto rows, std::size_t) {
          Vec<typename M::Value> tainted{};
          if constexpr (M::kSparse) {
            tainted = taint(joined(typed, rows).values, joined(typed, rows).size);
          } else {
            for (std::size_t i = 0; i < rows.size(); ++i) {
              tainted += taint(typed[rows[i]].values, typed.columns);
            }
          }
          if (sum(tainted) == 0) return;
          for (std::size_t i = 0; i < rows.size(); ++i) {
            for_each_entry(typed[rows[i]], [&](std::size_t column, double value) {
              if (std::isfinite(value)) return;
              refuse("X contains ", std::isnan(value) ? "NaN" : "infinity", " at row ", rows[i],
                     ", column ", column);
            });
          }
        });
}

}  // namespace tailsgd
