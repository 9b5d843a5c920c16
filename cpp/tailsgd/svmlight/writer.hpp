#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tailsgd/matrix.hpp"
#include "tailsgd/parallel.hpp"

namespace tailsgd::svmlight {

using LabelPointer = std::variant<const double*, const std::int64_t*>;

// These rows as svmlight lines, in consecutive parts: one-based and sorted, with the shortest
// digits that read back exactly. A dense row's zeros are omitted. `weights` may be null.
std::vector<std::string> format_rows(const Matrix& matrix, LabelPointer labels,
                                     const double* weights, Range rows, std::size_t thread_count,
                                     Interrupt& interrupt);

// A line for each `column_count` numbers, with the same digits.
std::string format_table(std::span<const double> numbers, std::size_t column_count);

}  // namespace tailsgd::svmlight
