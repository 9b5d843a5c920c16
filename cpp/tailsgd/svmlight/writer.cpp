#include "tailsgd/svmlight/writer.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "tailsgd/errors.hpp"

namespace tailsgd::svmlight {
namespace {

constexpr std::size_t kMaxNumberLength = 24;  // -2.2250738585072014e-308

template <class Number>
char* write_number(char* text, Number number) {
  return std::to_chars(text, text + kMaxNumberLength, number).ptr;
}

template <class T>
char* write_feature(char* text, std::uint64_t column, T value) {
  *text++ = ' ';
  text = write_number(text, column + 1);
  *text++ = ':';
  return write_number(text, value);
}

template <class T>
char* write_features(char* text, DenseRow<T> row) {
  for (std::size_t j = 0; j < row.size; ++j) {
    if (row.values[j] != 0) text = write_feature(text, j, row.values[j]);
  }
  return text;
}

template <class T, class Index>
char* write_features(char* text, SparseRow<T, Index> row) {
  const Index* const end = row.columns + row.size;
  if (std::adjacent_find(row.columns, end, std::greater_equal{}) == end) {
    for (std::size_t j = 0; j < row.size; ++j) {
      text = write_feature(text, row.columns[j], row.values[j]);
    }
    return text;
  }
  std::vector<std::pair<std::uint64_t, std::size_t>> order(row.size);
  for (std::size_t j = 0; j < row.size; ++j) order[j] = {row.columns[j], j};
  std::sort(order.begin(), order.end());
  for (std::size_t j = 0; j < row.size;) {
    const std::uint64_t column = order[j].first;
    T sum = 0;
    for (; j < row.size && order[j].first == column; ++j) sum += row.values[order[j].second];
    if (!std::isfinite(sum)) refuse("the repeated entries of column ", column, " sum to infinity");
    text = write_feature(text, column, sum);
  }
  return text;
}

}  // namespace

std::vector<std::string> format_rows(const Matrix& matrix, LabelPointer labels,
                                     const double* weights, Range rows, std::size_t thread_count,
                                     Interrupt& interrupt) {
  std::vector<std::string> parts(std::min(rows.size(), std::max<std::size_t>(thread_count, 1)));
  parallel_for(parts.size(), thread_count, interrupt, [&](std::size_t part) {
    const auto [begin, end] = part_of(rows.size(), parts.size(), part);
    std::string lines, line;
    const auto write_row = [&](std::size_t i, auto row) {
      line.resize(std::max(line.size(), (row.size + 1) * 2 * (kMaxNumberLength + 1)));
      char* text =
          std::visit([&](auto* typed) { return write_number(line.data(), typed[i]); }, labels);
      if (weights) {
        *text++ = ':';
        text = write_number(text, weights[i]);
      }
      text = write_features(text, row);
      *text++ = '\n';
      lines.append(line.data(), text);
    };
    for (std::size_t i = rows.begin + begin; i < rows.begin + end; ++i) {
      std::visit([&](const auto& m) { write_row(i, m[i]); }, matrix);
    }
    parts[part] = std::move(lines);
  });
  return parts;
}

std::string format_table(std::span<const double> numbers, std::size_t column_count) {
  if (column_count == 0) refuse("column_count must be positive");
  std::string lines(numbers.size() * (kMaxNumberLength + 1), '\0');
  char* text = lines.data();
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    text = write_number(text, numbers[i]);
    *text++ = (i + 1) % column_count == 0 ? '\n' : ' ';
  }
  lines.resize(text - lines.data());
  return lines;
}

}  // namespace tailsgd::svmlight
