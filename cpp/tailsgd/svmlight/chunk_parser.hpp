// The svmlight grammar: one thread's chunk of lines, parsed into buffers that stay in its cache.
//
//   line    = [label [":" weight] {feature | keyword}] ["#" comment]
//   feature = index ":" value
//   keyword = "qid:" integer | "sid:" integer | "cost:" weight
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tailsgd/svmlight/growable_array.hpp"
#include "tailsgd/svmlight/parse_errors.hpp"

namespace tailsgd::svmlight {

inline constexpr std::int64_t kMaxIndex = 1'000'000'000'000'000'000;

struct ParseOptions {
  bool has_labels = true;       // if not, lines hold features alone, and labels are zero
  std::int64_t index_base = 1;  // the index of column 0
  std::optional<std::int64_t>
      feature_count;  // if given, features outside these columns are dropped
};

// Counters over the parsed lines.
struct ParseStatistics {
  std::uint64_t line_count = 0;
  std::uint64_t dropped_count = 0;          // features outside the feature_count columns
  std::uint64_t first_zero_index_line = 0;  // the first line with index 0, if any
  std::int64_t max_index = -1;
  bool has_weights = false;

  void append(const ParseStatistics& later);
};

// An integer label that float64 would round. It is stored separately, so that other rows cost one
// comparison.
struct LargeLabel {
  std::int64_t row, line, value;
  bool operator==(const LargeLabel&) const = default;
};

template <class T>
class alignas(128) ChunkParser {  // aligned, so that threads share no cache line
 public:
  // Stops at the first error, which is on line statistics.line_count.
  void parse(std::string_view lines, const ParseOptions& options);

  GrowableArray<T> values;
  GrowableArray<std::int64_t> indices;  // as in the file, sorted within each row
  std::vector<std::int64_t> row_ends;
  std::vector<double> labels, weights;
  std::vector<LargeLabel> large_labels;
  ParseStatistics statistics;
  std::string error;

  std::size_t get_entry_count() const { return row_ends.empty() ? 0 : row_ends.back(); }

 private:
  const char* read_row(const char* text, const ParseOptions& options);
  const char* read_label(const char* token, double& label, std::optional<double>& weight);
  bool record_large_label(std::string_view token, double rounded);
  const char* read_keyword(const char* token, std::optional<double>& weight);
  bool sort_row(std::size_t end);
  std::size_t trim_row(std::size_t end, const ParseOptions& options);
  const char* record_error(const char* token, TokenKind kind);

  std::string text_;
};

}  // namespace tailsgd::svmlight
