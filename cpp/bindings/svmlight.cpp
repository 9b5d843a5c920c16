// Reading and writing svmlight text, and reading back its binary cache.
#include "bindings/common.hpp"
#include "tailsgd/gather.hpp"
#include "tailsgd/svmlight/reader.hpp"
#include "tailsgd/svmlight/writer.hpp"

namespace tailsgd::bindings {
namespace {

using namespace svmlight;

template <class T>
py::array move_to_numpy(GrowableArray<T>& items) {
  const auto size = static_cast<py::ssize_t>(items.size());
  T* const data = items.release();
  return py::array_t<T>(size, data, py::capsule(data, [](void* block) { std::free(block); }));
}

template <class T>
void bind_reader(py::module_& module, const char* name) {
  py::class_<Reader<T>>(module, name)
      .def(py::init(
          [](bool has_labels, std::int64_t index_base, std::optional<std::int64_t> feature_count) {
            return std::make_unique<Reader<T>>(ParseOptions{has_labels, index_base, feature_count});
          }))
      .def("parse_lines",
           [](Reader<T>& reader, const py::buffer& lines, std::size_t thread_count) {
             const py::buffer_info bytes = lines.request();
             if (bytes.ndim != 1 || bytes.strides[0] != 1) throw py::type_error("expected bytes");
             const std::string_view text(static_cast<const char*>(bytes.ptr), bytes.size);
             without_gil(
                 [&](Interrupt& interrupt) { reader.parse_lines(text, thread_count, interrupt); });
           })
      .def("take_rows",
           [](Reader<T>& reader) {
             CsrTable<T> table = reader.take_rows();
             return py::make_tuple(
                 move_to_numpy(table.values),
                 reader.needs_int64_indices() ? move_to_numpy(table.int64_columns)
                                              : move_to_numpy(table.columns),
                 move_to_numpy(table.row_starts), move_to_numpy(table.labels),
                 reader.get_statistics().has_weights ? py::object(move_to_numpy(table.weights))
                                                     : py::none(),
                 py::array_t<std::int64_t>(
                     {std::ssize(table.large_labels), py::ssize_t{3}},
                     reinterpret_cast<const std::int64_t*>(table.large_labels.data())));
           })
      .def_property_readonly("statistics",
                             [](const Reader<T>& reader) { return reader.get_statistics(); });
}

template <class Label>
py::list format_row_range(const HeldMatrix& matrix,
                          const py::array_t<Label, py::array::c_style>& labels,
                          const std::optional<Doubles>& weights, std::size_t begin, std::size_t end,
                          std::size_t thread_count) {
  const std::size_t weight_count = weights ? view(*weights).size() : end;
  if (begin > end ||
      end > std::min({row_count(matrix.view), std::size_t(labels.size()), weight_count})) {
    refuse("there are no rows ", begin, " to ", end);
  }
  const auto parts = without_gil([&](Interrupt& interrupt) {
    return format_rows(matrix.view, labels.data(), weights ? weights->data() : nullptr,
                       {begin, end}, thread_count, interrupt);
  });
  py::list texts;
  for (const std::string& part : parts) texts.append(py::bytes(part));
  return texts;
}

void gather(int descriptor, const py::array_t<std::int64_t, py::array::c_style>& bounds,
            py::array_t<std::uint8_t, py::array::c_style> out) {
  const std::span bytes = std::as_writable_bytes(std::span(out.mutable_data(), out.size()));
  try {
    const ReleasedGil released;
    gather_file(descriptor, std::span(bounds.data(), bounds.size()), bytes);
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
    throw py::error_already_set();
  }
}

}  // namespace

void bind_svmlight(py::module_& core) {
  py::module_ module = core.def_submodule("svmlight");
  py::class_<ParseStatistics>(module, "ParseStatistics")
      .def_readonly("dropped_count", &ParseStatistics::dropped_count)
      .def_readonly("first_zero_index_line", &ParseStatistics::first_zero_index_line)
      .def_readonly("max_index", &ParseStatistics::max_index);
  bind_reader<float>(module, "Float32Reader");
  bind_reader<double>(module, "Float64Reader");
  module.def("format_rows", format_row_range<double>);
  module.def("format_rows", format_row_range<std::int64_t>);
  module.def("format_table", [](const Doubles& numbers, std::size_t column_count) {
    return py::bytes(format_table(view(numbers), column_count));
  });
  module.def("gather", gather, "descriptor"_a, "bounds"_a, "out"_a.noconvert());
}

}  // namespace tailsgd::bindings
