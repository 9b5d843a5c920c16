// svmlight text to CSR arrays, a block of lines at a time, on many threads.
#pragma once

#include <utility>

#include "tailsgd/parallel.hpp"
#include "tailsgd/svmlight/chunk_parser.hpp"

namespace tailsgd::svmlight {

// Rows in CSR form. A column is an index minus index_base, so index 0 may give −1.
template <class T>
struct CsrTable {
  GrowableArray<T> values;
  GrowableArray<std::int32_t> columns;
  GrowableArray<std::int64_t> int64_columns;  // replaces `columns` once an index needs 64 bits
  GrowableArray<std::int64_t> row_starts;
  GrowableArray<double> labels;
  GrowableArray<double> weights;         // empty until a row has had one
  std::vector<LargeLabel> large_labels;  // exact values of rounded entries of `labels`
};

template <class T>
class Reader {
 public:
  // A chunk's text and numbers fit a core's L2 cache.
  static constexpr std::size_t kChunkBytes = 128 << 10;

  explicit Reader(ParseOptions options, std::size_t chunk_bytes = kChunkBytes);

  // Appends the rows of whole lines. The error names the first invalid line of all the text so far.
  void parse_lines(std::string_view lines, std::size_t thread_count, Interrupt& interrupt);
  // The rows read since the last call.
  CsrTable<T> take_rows();

  const ParseStatistics& get_statistics() const { return statistics_; }
  bool needs_int64_indices() const;

 private:
  void resize_table(std::size_t row_count, std::size_t entry_count);
  void copy_chunk(const ChunkParser<T>& chunk, std::size_t first_row, std::size_t first_entry);

  ParseOptions options_;
  std::size_t chunk_bytes_;
  std::vector<ChunkParser<T>> parsers_;
  ParseStatistics statistics_;
  CsrTable<T> table_;
};

}  // namespace tailsgd::svmlight
