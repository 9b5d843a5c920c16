#include "tailsgd/svmlight/parse_errors.hpp"

#include <algorithm>
#include <charconv>

namespace tailsgd::svmlight {
namespace {

constexpr std::size_t kMaxQuoteLength = 48;

bool is_printable(char c) { return c >= ' ' && c <= '~'; }

bool contains_any(std::string_view text, std::string_view characters) {
  return text.find_first_of(characters) != text.npos;
}

std::string quote_token(std::string_view token) {
  std::string text = "'";
  for (const unsigned char c : token.substr(0, kMaxQuoteLength)) {
    constexpr char kHex[] = "0123456789abcdef";
    text += is_printable(char(c)) ? std::string{char(c)}
                                  : std::string{'\\', 'x', kHex[c / 16], kHex[c % 16]};
  }
  return text + (token.size() > kMaxQuoteLength ? "...'" : "'");
}

// Empty for a finite number within range.
template <class T>
std::string describe_number_error(std::string_view text) {
  if (text.empty()) return "is missing: the line may be truncated";
  if (contains_any(text, ","))
    return "has a comma: write decimals with a point, and separate pairs with spaces";
  if (text.starts_with('+')) text.remove_prefix(1);
  T value;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) {
    return "is not a number";
  }
  if (contains_any(text, "nN")) return "is not finite";
  if (error == std::errc{}) return "";
  return sizeof(T) == sizeof(float) ? "is too large for float32" : "is too large for float64";
}

std::string describe_label_error(std::string_view token) {
  const std::size_t colon = token.find(':');
  const std::string_view label = token.substr(0, colon);
  if (contains_any(label, ",;")) {
    return "a line starts with one number, its label; CSV, lists of labels and decimal commas are "
           "not svmlight data";
  }
  const std::string error = describe_number_error<double>(label);
  if (!error.empty() || colon == token.npos) {
    return "the label " + (error.empty() ? "is not a number" : error);
  }
  const std::string weight = describe_number_error<double>(token.substr(colon + 1));
  return "the weight " + (weight.empty() ? "must be a non-negative number" : weight);
}

std::string describe_feature_error(std::string_view token, bool float32) {
  const std::size_t colon = token.find(':');
  if (colon == token.npos) {
    return "expected index:value; the line may be truncated, or the file not svmlight data";
  }
  const std::string_view index = token.substr(0, colon), value = token.substr(colon + 1);
  if (index == "qid" || index == "sid") return std::string(index) + " must be an integer";
  if (index == "cost") return "the cost must be a non-negative number, and the row's only weight";
  if (index.empty() || index.find_first_not_of("0123456789") != index.npos) {
    return "the index must be a non-negative integer";
  }
  const std::string error =
      float32 ? describe_number_error<float>(value) : describe_number_error<double>(value);
  if (!error.empty()) return "the value " + error;
  return value.starts_with("+-") ? "the value is not a number" : "the index is above 10^18";
}

std::string describe_token_error(std::string_view token, TokenKind kind, bool float32) {
  const bool has_utf16_mark = token.starts_with("\xff\xfe") || token.starts_with("\xfe\xff");
  if (has_utf16_mark || token.find('\0') != token.npos) {
    return "the file is UTF-16 or binary; expected UTF-8 text, which may be compressed with "
           "gzip, bzip2, xz or zstd";
  }
  if (!std::ranges::all_of(token, is_printable))
    return "only comments may contain non-ASCII or control characters";
  return kind == TokenKind::label ? describe_label_error(token)
                                  : describe_feature_error(token, float32);
}

}  // namespace

std::string format_parse_error(const char* text, TokenKind kind, bool float32) {
  const char* end = text;
  while (!ends_token(*end)) ++end;
  const std::string_view token(text, end);
  return quote_token(token) + ": " + describe_token_error(token, kind, float32);
}

std::string format_label_range_error(std::string_view label) {
  return quote_token(label) +
         ": the integer label is outside the int64 range, and float64 would round it; renumber "
         "the classes, or write a regression target with an exponent";
}

}  // namespace tailsgd::svmlight
