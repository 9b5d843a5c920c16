// A libFuzzer target for the svmlight reader. Besides the sanitizers' checks, it asserts that the
// chunk size changes nothing, that numbers equal the C library's, and that rows which were
// read can be written and read again.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <stdexcept>

#include "tailsgd/svmlight/numbers.hpp"
#include "tailsgd/svmlight/reader.hpp"
#include "tailsgd/svmlight/writer.hpp"

namespace {

using namespace tailsgd;
using namespace tailsgd::svmlight;

template <class T>
struct ParseResult {
  std::string error;
  std::vector<T> values;
  std::vector<std::int64_t> columns, row_starts;
  std::vector<double> labels, weights;
  std::vector<LargeLabel> large_labels;
  bool operator==(const ParseResult&) const = default;
};

template <class To, class From>
std::vector<To> copy_to_vector(const GrowableArray<From>& items) {
  return std::vector<To>(items.data(), items.data() + items.size());
}

template <class T>
ParseResult<T> parse_text(std::string_view text, const ParseOptions& options,
                          std::size_t chunk_bytes) {
  Interrupt interrupt;
  Reader<T> reader(options, chunk_bytes);
  try {
    reader.parse_lines(text, 1, interrupt);
  } catch (const std::invalid_argument& error) {
    return {error.what()};
  }
  const CsrTable<T> table = reader.take_rows();
  return {"",
          copy_to_vector<T>(table.values),
          reader.needs_int64_indices() ? copy_to_vector<std::int64_t>(table.int64_columns)
                                       : copy_to_vector<std::int64_t>(table.columns),
          copy_to_vector<std::int64_t>(table.row_starts),
          copy_to_vector<double>(table.labels),
          copy_to_vector<double>(table.weights),
          table.large_labels};
}

template <class T>
void check_number(std::string text) {
  text.append(1 + kPaddingBytes, '\n');
  T value;
  const char* const end = read_real(text.data(), value);
  if (!end) return;
  const std::string number(text.c_str(), end);
  const T expected = sizeof(T) == sizeof(float) ? T(std::strtof(number.c_str(), nullptr))
                                                : T(std::strtod(number.c_str(), nullptr));
  assert(std::isfinite(value) && value == expected);
}

template <class T>
void check_reader(std::string_view text, const ParseOptions& options) {
  check_number<T>(std::string(text));
  const ParseResult<T> rows = parse_text<T>(text, options, Reader<T>::kChunkBytes);
  assert(rows == parse_text<T>(text, options, 3));
  for (const LargeLabel& label : rows.large_labels)
    assert(double(label.value) == rows.labels[label.row]);
  if (!rows.error.empty() || !options.feature_count || !rows.large_labels.empty()) return;

  for (const std::int64_t column : rows.columns)
    assert(0 <= column && column < *options.feature_count);
  const CsrMatrix<T, std::int64_t> matrix{rows.values.data(),
                                          rows.columns.data(),
                                          rows.row_starts.data(),
                                          rows.labels.size(),
                                          std::size_t(*options.feature_count),
                                          rows.values.size()};
  Interrupt interrupt;
  const double* weights = rows.weights.empty() ? nullptr : rows.weights.data();
  for (const std::string& written :
       format_rows(matrix, rows.labels.data(), weights, {0, matrix.rows}, 1, interrupt)) {
    assert(rows == parse_text<T>(written, {}, Reader<T>::kChunkBytes));
  }
}

}  // namespace

// The first byte chooses the settings, and the rest is the text.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  const auto get_flag = [&](int index) { return (data[0] >> index & 1) != 0; };
  ParseOptions options{.has_labels = get_flag(0), .index_base = get_flag(1)};
  if (get_flag(2)) options.feature_count = get_flag(3) ? 50 : kMaxIndex;
  const std::string_view text(reinterpret_cast<const char*>(data) + 1, size - 1);
  get_flag(4) ? check_reader<float>(text, options) : check_reader<double>(text, options);
  return 0;
}
