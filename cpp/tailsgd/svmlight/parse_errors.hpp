// Error messages for tokens that the parser rejects.
#pragma once

#include <string>
#include <string_view>

namespace tailsgd::svmlight {

inline bool is_blank(char c) { return c == ' ' || c == '\t'; }
inline bool ends_row(char c) { return c == '\n' || c == '\r' || c == '#'; }
inline bool ends_token(char c) { return is_blank(c) || ends_row(c); }

enum class TokenKind { label, feature };

// The token that starts at `text`, quoted, and the cause of the error.
std::string format_parse_error(const char* text, TokenKind kind, bool float32);

// For an integer label that neither int64 nor float64 represents exactly.
std::string format_label_range_error(std::string_view label);

}  // namespace tailsgd::svmlight
