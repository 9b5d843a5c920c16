// Rows with their labels and weights, all read in place.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "tailsgd/matrix.hpp"

namespace tailsgd {

// One label a row, in the type that the user holds, so that no O(n) copy is made.
using Labels = std::variant<const double*, const float*, const std::int64_t*, const std::int32_t*,
                            const std::int8_t*, const std::uint8_t*>;

// What a model predicts: the label itself, or +1 for one class and −1 for the rest.
struct Target {
  std::optional<double> positive_class;
  double positive_weight = 1;  // multiplies the weights of that class's rows, except in a LinearRun

  double get_weight_factor(double target) const { return target > 0 ? positive_weight : 1; }

  // Apart from the loss's own loop, so that both vectorise.
  void apply(const double* labels, std::size_t count, double* targets) const {
    const double positive = positive_class.value_or(0);
    if (positive_class) {
      for (std::size_t i = 0; i < count; ++i) targets[i] = labels[i] == positive ? 1.0 : -1.0;
    } else {
      for (std::size_t i = 0; i < count; ++i) targets[i] = labels[i];
    }
  }
};

struct Dataset {
  Matrix features;
  Labels labels;
  const double* weights = nullptr;  // null means all ones

  std::size_t rows() const { return row_count(features); }
  std::size_t columns() const { return column_count(features); }
  double label(std::size_t row) const {
    return std::visit([&](const auto* values) { return static_cast<double>(values[row]); }, labels);
  }
  double weight(std::size_t row) const { return weights ? weights[row] : 1.0; }
};

// The sorted distinct values among `count` finite labels; nothing if there are more than `most`.
std::optional<std::vector<double>> distinct_labels(const Labels& labels, std::size_t count,
                                                   std::size_t most);

}  // namespace tailsgd
