// Decimal text to numbers, eight digits at a time. The text must end in a character that is no part
// of a number, with kPaddingBytes readable bytes after it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <locale>
#include <sstream>

namespace tailsgd::svmlight {

inline constexpr std::size_t kPaddingBytes = 8;
inline constexpr std::ptrdiff_t kMaxDigits = 19;  // that always fit 64 bits

inline bool is_digit(char c) { return static_cast<unsigned char>(c - '0') < 10; }

// Appends the digits at `text` to `number`, modulo 2⁶⁴, and returns where they end. Branching on
// each digit would be mispredicted once a number.
[[gnu::always_inline]] inline const char* append_digits(const char* text, std::uint64_t& number) {
  static_assert(std::endian::native == std::endian::little);
  static constexpr std::uint64_t kPowers[] = {1,       10,        100,        1'000,      10'000,
                                              100'000, 1'000'000, 10'000'000, 100'000'000};
  constexpr std::uint64_t kBytes = 0x0101010101010101;
  // Combines adjacent digits into groups of 2, then 4, then 8.
  const auto combine_digits = [](std::uint64_t digits) {
    digits = (digits * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;
    digits = (digits * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff;
    return (digits * (std::uint64_t{10'000} << 32 | 1)) >> 32;
  };
  for (;; text += 8) {
    std::uint64_t word;
    std::memcpy(&word, text, 8);
    word ^= '0' * kBytes;
    // A carry can corrupt only the bytes after the first that is not a digit.
    const std::uint64_t non_digits = (word | (word + (0x80 - 10) * kBytes)) & 0x80 * kBytes;
    if (non_digits != 0) {
      const unsigned count = unsigned(std::countr_zero(non_digits)) / 8;
      number = number * kPowers[count] + combine_digits(word << 8 << (56 - 8 * count));
      return text + count;
    }
    number = number * kPowers[8] + combine_digits(word);
  }
}

// A power of ten lies in [bits, bits + 1)·2^exponent, and the top bit of `bits` is set.
struct PowerOfTen {
  std::uint64_t bits;
  int exponent;
};
inline constexpr int kMinPower = -27;  // 5²⁷ is the last power of five below 2⁶³
inline constexpr int kMaxPower = 19;   // keeps any 19 digits within a float's range
inline constexpr auto kPowersOfTen = [] {
  std::array<PowerOfTen, kMaxPower - kMinPower + 1> table{};
  std::uint64_t fives = 1;
  for (int k = 0; k <= -kMinPower; ++k, fives *= 5) {
    const int zeros = std::countl_zero(fives);
    table[-k - kMinPower] = {std::uint64_t((__uint128_t{1} << (127 - zeros)) / fives),
                             zeros - 127 - k};
    if (k <= kMaxPower) table[k - kMinPower] = {fives << zeros, k - zeros};
  }
  return table;
}();

// Numbers of this many digits are exact in T, so one division rounds their quotient correctly.
template <class T>
inline constexpr int kExactDigits = std::numeric_limits<T>::digits10;
template <class T>
inline constexpr auto kExactPowers = [] {
  std::array<T, kExactDigits<T> + 1> powers{1};
  for (std::size_t k = 1; k < powers.size(); ++k) powers[k] = 10 * powers[k - 1];
  return powers;
}();

// The T nearest to digits·10^power, unless a 64-bit product cannot determine it. The idea is from
// Lemire, "Number parsing at a gigabyte per second" (2021).
template <class T>
[[gnu::always_inline]] inline bool round_decimal(std::uint64_t digits, std::int64_t power,
                                                 T& nearest) {
  if (power < kMinPower || power > kMaxPower) return false;
  const auto [bits, exponent] = kPowersOfTen[power - kMinPower];
  const int zeros = std::countl_zero(digits | 1);
  // The exact product lies in [low, low + 2), and conversion to T is monotonic.
  const auto low = std::int64_t(std::uint64_t(__uint128_t{digits << zeros} * bits >> 64) >> 1);
  const double unit = std::bit_cast<double>(std::uint64_t(1023 + 65 + exponent - zeros) << 52);
  nearest = T(double(T(low)) * unit);
  return T(low) == T(low + 2) || digits == 0;
}

// The same for any unsigned decimal. False if it overflows.
template <class T>
[[gnu::cold, gnu::noinline]] bool round_any_decimal(const char* begin, const char* end,
                                                    T& nearest) {
  if (std::from_chars(begin, end, nearest).ec == std::errc{}) return true;
  // from_chars reports underflow and overflow alike, and gives no value for either.
  std::istringstream text(std::string(begin, end));
  text.imbue(std::locale::classic());
  text >> nearest;
  return nearest < 1;
}

// Reads [sign] digits [. digits] [e [sign] digits] as the nearest T, and returns where it ends:
// null if there is no such number, or if it overflows.
template <class T>
[[gnu::always_inline]] inline const char* read_real(const char* text, T& value) {
  if (is_digit(text[0]) && text[1] == ' ') {  // as every value is in a file of indicators
    value = T(text[0] - '0');
    return text + 1;
  }
  const bool negative = *text == '-';
  const char* const begin = text + (negative | (*text == '+'));
  std::uint64_t digits = 0;
  std::ptrdiff_t count;
  if (is_digit(begin[0]) && !is_digit(begin[1])) {  // as in most files, so this is predicted
    digits = begin[0] - '0';
    text = begin + 1;
    count = 1;
  } else {
    text = append_digits(begin, digits);
    count = text - begin;
  }
  std::int64_t power = 0;
  if (*text == '.') {
    const char* const fraction = text + 1;
    text = append_digits(fraction, digits);
    power = fraction - text;
    count -= power;
  }
  if (count == 0) return nullptr;
  if (count > kMaxDigits) [[unlikely]] {  // leading zeros are not significant
    for (const char* c = begin; *c == '0' || *c == '.'; ++c) count -= *c == '0';
  }
  if ((*text | 0x20) == 'e') {
    const bool is_negative_exponent = text[1] == '-';
    const char* const first = text + 1 + (is_negative_exponent | (text[1] == '+'));
    constexpr std::int64_t kExponentLimit = std::int64_t{1} << 48;
    std::int64_t exponent = 0;
    for (text = first; is_digit(*text); ++text) {
      exponent = std::min(exponent * 10 + (*text - '0'), kExponentLimit);
    }
    if (text == first) return nullptr;
    power += is_negative_exponent ? -exponent : exponent;
  }
  T magnitude;
  if (count <= kExactDigits<T> && std::uint64_t(-power) <= kExactDigits<T>) {
    magnitude = T(std::int64_t(digits)) / kExactPowers<T>[-power];
  } else if (count > kMaxDigits || !round_decimal(digits, power, magnitude)) [[unlikely]] {
    T exact = 0;
    if (!round_any_decimal(begin, text, exact)) return nullptr;
    magnitude = exact;
  }
  value = magnitude * T(1 - 2 * int{negative});
  return text;
}

}  // namespace tailsgd::svmlight
