#include "tailsgd/svmlight/chunk_parser.hpp"

#include <algorithm>
#include <utility>

#include "tailsgd/svmlight/numbers.hpp"

namespace tailsgd::svmlight {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr double kMaxExactInteger = 0x1p53;  // float64 represents every integer up to this
constexpr std::size_t kMinFeatureLength = std::string_view("1:1 ").size();

bool skip_prefix(const char*& text, std::string_view prefix) {
  if (std::memcmp(text, prefix.data(), prefix.size()) != 0) return false;
  text += prefix.size();
  return true;
}

const char* skip_blanks(const char* text) {
  while (is_blank(*text)) ++text;
  return text;
}

const char* find_next_line(const char* text) {
  while (*text != '\n' && *text != '\r') ++text;
  return text + (text[0] == '\r' && text[1] == '\n' ? 2 : 1);
}

const char* read_weight(const char* text, std::optional<double>& weight) {
  if (weight) return nullptr;
  text = read_real(text, weight.emplace());
  return *weight >= 0 ? text : nullptr;
}

}  // namespace

void ParseStatistics::append(const ParseStatistics& later) {
  if (first_zero_index_line == 0 && later.first_zero_index_line != 0)
    first_zero_index_line = line_count + later.first_zero_index_line;
  line_count += later.line_count;
  dropped_count += later.dropped_count;
  max_index = std::max(max_index, later.max_index);
  has_weights |= later.has_weights;
}

template <class T>
void ChunkParser<T>::parse(std::string_view lines, const ParseOptions& options) {
  // The copy ends in a newline and padding, so that no scan needs to check its bounds.
  text_.reserve(lines.size() + 1 + kPaddingBytes);
  text_.assign(lines).append(1 + kPaddingBytes, '\n');
  values.resize(lines.size() / kMinFeatureLength + 1);
  indices.resize(values.size());
  row_ends.clear();
  labels.clear();
  weights.clear();
  large_labels.clear();
  statistics = {};
  error.clear();

  const char* const end = text_.data() + lines.size();
  for (const char* text = text_.data(); text < end; text = find_next_line(text)) {
    ++statistics.line_count;
    skip_prefix(text, kByteOrderMark);  // on any line, since files get concatenated
    text = skip_blanks(text);
    if (!ends_row(*text)) text = read_row(text, options);
    if (!text) return;
  }
}

template <class T>
const char* ChunkParser<T>::read_row(const char* text, const ParseOptions& options) {
  double label = 0;
  std::optional<double> weight;
  if (options.has_labels && !(text = read_label(text, label, weight))) return nullptr;

  T* const value_data = values.data();
  std::int64_t* const index_data = indices.data();
  std::size_t end = get_entry_count();
  std::int64_t previous = -1;
  bool sorted = true;
  for (;;) {
    if (!is_digit(*text)) {
      text = skip_blanks(text);
      if (ends_row(*text)) break;
      if (!is_digit(*text) && !(text = read_keyword(text, weight))) return nullptr;
      continue;
    }
    const char* const token = text;
    std::uint64_t index = 0;
    text = append_digits(text, index);
    const bool indexed = *text == ':' && text - token <= kMaxDigits && index <= kMaxIndex;
    if (!indexed || !(text = read_real(text + 1, value_data[end]))) {
      return record_error(token, TokenKind::feature);
    }
    if (*text == ' ') [[likely]] {
      ++text;
    } else if (!ends_token(*text)) {
      return record_error(token, TokenKind::feature);
    }
    sorted &= std::int64_t(index) > previous;
    previous = index_data[end++] = std::int64_t(index);
  }
  if (!sorted && !sort_row(end)) return nullptr;

  row_ends.push_back(std::int64_t(trim_row(end, options)));
  labels.push_back(label);
  weights.push_back(weight.value_or(1));
  statistics.has_weights |= weight.has_value();
  return text;
}

template <class T>
const char* ChunkParser<T>::read_label(const char* token, double& label,
                                       std::optional<double>& weight) {
  const char* text = read_real(token, label);
  if (std::abs(label) >= kMaxExactInteger) [[unlikely]] {
    if (text && !record_large_label({token, text}, label)) return nullptr;
  }
  if (text && *text == ':') text = read_weight(text + 1, weight);
  return text && ends_token(*text) ? text + (*text == ' ') : record_error(token, TokenKind::label);
}

// Records the exact value of an integer token that differs from `rounded`. False if it overflows
// int64. A token with an exponent or a non-zero fraction is a real number, and stays rounded.
template <class T>
bool ChunkParser<T>::record_large_label(std::string_view token, double rounded) {
  std::string_view digits = token.substr(token.find_first_not_of("+-0"));
  const std::size_t point = std::min(digits.find_first_not_of("0123456789"), digits.size());
  if (digits.find_first_not_of(".0", point) != digits.npos) return true;
  digits = digits.substr(0, point);

  std::uint64_t magnitude;
  if (std::from_chars(digits.data(), digits.data() + point, magnitude).ec == std::errc{} &&
      std::in_range<std::int64_t>(magnitude)) {
    if (magnitude != std::uint64_t(std::abs(rounded))) {
      const auto value = std::int64_t(magnitude);
      large_labels.push_back(
          {std::ssize(labels), std::int64_t(statistics.line_count), rounded < 0 ? -value : value});
    }
    return true;
  }
  char exact[std::numeric_limits<double>::max_exponent10 + 1];
  const char* const end =
      std::to_chars(exact, std::end(exact), std::abs(rounded), std::chars_format::fixed, 0).ptr;
  if (digits != std::string_view(exact, end)) error = format_label_range_error(token);
  return error.empty();
}

template <class T>
const char* ChunkParser<T>::read_keyword(const char* token, std::optional<double>& weight) {
  const char* text = token;
  if (skip_prefix(text, "qid:") || skip_prefix(text, "sid:")) {
    const char* const digits = text + (*text == '-');
    for (text = digits; is_digit(*text);) ++text;
    if (text == digits) text = nullptr;
  } else {
    text = skip_prefix(text, "cost:") ? read_weight(text, weight) : nullptr;
  }
  return text && ends_token(*text) ? text : record_error(token, TokenKind::feature);
}

// Sorts the current row, which ends at `end`. False if an index is repeated.
template <class T>
bool ChunkParser<T>::sort_row(std::size_t end) {
  const std::size_t begin = get_entry_count();
  std::vector<std::pair<std::int64_t, T>> row(end - begin);
  for (std::size_t i = begin; i < end; ++i) row[i - begin] = {indices.data()[i], values.data()[i]};
  std::sort(row.begin(), row.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  for (std::size_t i = begin; i < end; ++i) {
    std::tie(indices.data()[i], values.data()[i]) = row[i - begin];
  }
  const std::int64_t* repeat = std::adjacent_find(indices.data() + begin, indices.data() + end);
  if (repeat == indices.data() + end) return true;
  const std::string index = std::to_string(*repeat);
  error = "'" + index + ":': index " + index + " is repeated";
  return false;
}

// Drops the current row's features outside the feature_count columns, and returns the row's new
// end.
template <class T>
std::size_t ChunkParser<T>::trim_row(std::size_t end, const ParseOptions& options) {
  const std::size_t begin = get_entry_count(), untrimmed = end;
  std::int64_t* const index = indices.data();
  if (end > begin && index[begin] == 0) {
    if (statistics.first_zero_index_line == 0)
      statistics.first_zero_index_line = statistics.line_count;
    if (options.feature_count && options.index_base > 0) {
      std::shift_left(index + begin, index + end, 1);
      std::shift_left(values.data() + begin, values.data() + end, 1);
      --end;
    }
  }
  while (options.feature_count && end > begin &&
         index[end - 1] - options.index_base >= *options.feature_count)
    --end;
  if (end > begin) statistics.max_index = std::max(statistics.max_index, index[end - 1]);
  statistics.dropped_count += untrimmed - end;
  return end;
}

template <class T>
const char* ChunkParser<T>::record_error(const char* token, TokenKind kind) {
  error = format_parse_error(token, kind, std::is_same_v<T, float>);
  return nullptr;
}

template class ChunkParser<float>;
template class ChunkParser<double>;

}  // namespace tailsgd::svmlight
