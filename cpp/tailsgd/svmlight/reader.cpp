#include "tailsgd/svmlight/reader.hpp"

#include <algorithm>
#include <limits>

#include "tailsgd/errors.hpp"

namespace tailsgd::svmlight {
namespace {

// Chunks of whole lines, each of at least `bytes` but the last.
std::vector<std::string_view> split_lines(std::string_view lines, std::size_t bytes) {
  std::vector<std::string_view> chunks;
  while (!lines.empty()) {
    chunks.push_back(lines.substr(0, std::min(lines.find('\n', bytes), lines.size()) + 1));
    lines.remove_prefix(chunks.back().size());
  }
  return chunks;
}

template <class To>
void copy_with_offset(const std::int64_t* from, std::size_t count, std::int64_t offset, To* to) {
  std::transform(from, from + count, to, [offset](std::int64_t x) { return To(x + offset); });
}

}  // namespace

template <class T>
Reader<T>::Reader(ParseOptions options, std::size_t chunk_bytes)
    : options_(options), chunk_bytes_(chunk_bytes) {
  if (options.index_base != 0 && options.index_base != 1) refuse("indices must start at 0 or 1");
  resize_table(0, 0);
}

template <class T>
void Reader<T>::parse_lines(std::string_view lines, std::size_t thread_count,
                            Interrupt& interrupt) {
  const std::vector<std::string_view> chunks = split_lines(lines, chunk_bytes_);
  parsers_.resize(std::max(parsers_.size(), chunks.size()));
  parallel_for(chunks.size(), thread_count, interrupt,
               [&](std::size_t i) { parsers_[i].parse(chunks[i], options_); });

  std::vector<std::size_t> rows{table_.labels.size()}, entries{table_.values.size()};
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    for (const auto& [row, line, value] : parsers_[i].large_labels) {
      table_.large_labels.push_back(
          {row + std::int64_t(rows.back()), line + std::int64_t(statistics_.line_count), value});
    }
    statistics_.append(parsers_[i].statistics);
    if (!parsers_[i].error.empty())
      refuse("line ", statistics_.line_count, ": ", parsers_[i].error);
    rows.push_back(rows.back() + parsers_[i].labels.size());
    entries.push_back(entries.back() + parsers_[i].get_entry_count());
  }
  resize_table(rows.back(), entries.back());

  // Each thread fills one contiguous range, since threads that fault on the same huge page all
  // clear one.
  const std::size_t parts = std::min(std::max<std::size_t>(thread_count, 1), chunks.size());
  parallel_for(parts, thread_count, interrupt, [&](std::size_t part) {
    const auto [begin, end] = part_of(chunks.size(), parts, part);
    for (std::size_t i = begin; i < end; ++i) copy_chunk(parsers_[i], rows[i], entries[i]);
  });
}

template <class T>
CsrTable<T> Reader<T>::take_rows() {
  CsrTable<T> rows = std::exchange(table_, {});
  resize_table(0, 0);
  return rows;
}

template <class T>
bool Reader<T>::needs_int64_indices() const {
  return statistics_.max_index >= std::numeric_limits<std::int32_t>::max();
}

template <class T>
void Reader<T>::resize_table(std::size_t row_count, std::size_t entry_count) {
  if (needs_int64_indices()) {
    table_.int64_columns.resize(entry_count);
    std::copy_n(table_.columns.data(), table_.columns.size(), table_.int64_columns.data());
    table_.columns = {};
  } else {
    table_.columns.resize(entry_count);
  }
  if (statistics_.has_weights) {
    const std::size_t known = table_.weights.size();
    table_.weights.resize(row_count);
    std::fill(table_.weights.data() + known, table_.weights.data() + table_.labels.size(), 1);
  }
  table_.values.resize(entry_count);
  table_.labels.resize(row_count);
  table_.row_starts.resize(row_count + 1);
  table_.row_starts.data()[0] = 0;
}

template <class T>
void Reader<T>::copy_chunk(const ChunkParser<T>& chunk, std::size_t first_row,
                           std::size_t first_entry) {
  const auto copy_columns = [&](auto& columns) {
    copy_with_offset(chunk.indices.data(), chunk.get_entry_count(), -options_.index_base,
                     columns.data() + first_entry);
  };
  needs_int64_indices() ? copy_columns(table_.int64_columns) : copy_columns(table_.columns);
  std::copy_n(chunk.values.data(), chunk.get_entry_count(), table_.values.data() + first_entry);
  copy_with_offset(chunk.row_ends.data(), chunk.row_ends.size(), std::int64_t(first_entry),
                   table_.row_starts.data() + first_row + 1);
  std::ranges::copy(chunk.labels, table_.labels.data() + first_row);
  if (statistics_.has_weights) std::ranges::copy(chunk.weights, table_.weights.data() + first_row);
}

template class Reader<float>;
template class Reader<double>;

}  // namespace tailsgd::svmlight
