// Matrices, labels and losses.
#include "bindings/common.hpp"
#include "tailsgd/sample.hpp"
#include "tailsgd/validation.hpp"

namespace tailsgd::bindings {
namespace {

// The array's data if it holds aligned, native T's, and null otherwise.
template <class T>
const T* typed_data(const py::array& array) {
  const bool aligned = array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  const bool typed = array.dtype().equal(py::dtype::of<T>());
  return aligned && typed ? static_cast<const T*>(array.data()) : nullptr;
}

template <class T>
const T* vector_data(const py::array& array) {
  return array.ndim() == 1 && (array.flags() & py::array::c_style) ? typed_data<T>(array) : nullptr;
}

template <class T>
std::optional<Matrix> dense_view(const py::array& array) {
  const T* values = typed_data<T>(array);
  if (!values || array.ndim() != 2 || (array.shape(1) > 1 && array.strides(1) != sizeof(T)))
    return {};
  return DenseMatrix<T>{values, std::size_t(array.shape(0)), std::size_t(array.shape(1)),
                        array.strides(0) / std::ptrdiff_t{sizeof(T)}};
}

HeldMatrix dense_matrix(const py::array& array) {
  for (const auto& found : {dense_view<float>(array), dense_view<double>(array)}) {
    if (found) return {*found, array};
  }
  throw py::type_error("expected a 2-D float array with contiguous rows");
}

HeldMatrix csr_matrix(const py::array& data, const py::array& indices, const py::array& indptr,
                      std::size_t columns) {
  const auto view = [&]<class T, class Index>(T, Index) -> std::optional<Matrix> {
    const CsrMatrix<T, Index> matrix{vector_data<T>(data),
                                     vector_data<Index>(indices),
                                     vector_data<Index>(indptr),
                                     std::size_t(indptr.size() - 1),
                                     columns,
                                     std::size_t(std::min(data.size(), indices.size()))};
    if (!matrix.values || !matrix.indices || !matrix.row_starts || indptr.size() == 0) return {};
    return matrix;
  };
  for (const auto& found : {view(0.f, std::int32_t{}), view(0., std::int32_t{}),
                            view(0.f, std::int64_t{}), view(0., std::int64_t{})}) {
    if (found) return {*found, py::make_tuple(data, indices, indptr)};
  }
  throw py::type_error("expected float data, with indices and indptr of one integer type");
}

template <std::size_t kIndex = 0>
Labels labels_view(const py::array& array) {
  if constexpr (kIndex == std::variant_size_v<Labels>) {
    throw py::type_error("expected a contiguous vector of numeric labels");
  } else {
    using T = std::remove_cvref_t<decltype(*std::variant_alternative_t<kIndex, Labels>{})>;
    const T* values = vector_data<T>(array);
    return values ? Labels(values) : labels_view<kIndex + 1>(array);
  }
}

HeldDataset dataset(const HeldMatrix& matrix, const py::array& labels,
                    const std::optional<Doubles>& weights) {
  const auto rows = static_cast<py::ssize_t>(row_count(matrix.view));
  if (labels.size() != rows || (weights && weights->size() != rows)) {
    refuse("there must be one label and one weight for each of the ", rows, " rows");
  }
  return {{matrix.view, labels_view(labels), weights ? weights->data() : nullptr},
          py::make_tuple(matrix.arrays, labels, weights)};
}

HeldMatrix copy_centered(const HeldMatrix& matrix, const Indices& rows, const Indices& columns,
                         const Doubles& centers) {
  const std::size_t column_count = tailsgd::column_count(matrix.view);
  const auto selected = view_indices(rows, row_count(matrix.view));
  const auto shifted = view_indices(columns, column_count);
  const auto offsets = view(centers, shifted.size());
  auto copy = std::make_unique<RowCopy>(without_gil(
      [&](Interrupt&) { return copy_centered_rows(matrix.view, selected, shifted, offsets); }));
  const auto& [values, indices, row_starts] = *copy;
  const py::capsule owner(copy.release(), [](void* held) { delete static_cast<RowCopy*>(held); });
  if (!is_sparse(matrix.view)) {
    return dense_matrix(py::array_t<double>({selected.size(), column_count}, values.data(), owner));
  }
  const auto wrap = [&](const auto& items) { return py::array(items.size(), items.data(), owner); };
  return csr_matrix(wrap(values), wrap(indices), wrap(row_starts), column_count);
}

py::tuple estimate_moments(const HeldDataset& data, double min_magnitude) {
  const auto [columns, means, variances] = estimate_robust_moments(data.view, min_magnitude);
  return py::make_tuple(to_array(columns), to_array(means), to_array(variances));
}

template <class Formula>
auto elementwise(Formula formula) {
  return py::vectorize([formula](const HeldLoss* held, double first, double second) {
    return std::visit([&](auto loss) { return formula(loss, first, second); }, held->loss);
  });
}

template <class Trait>
auto trait(Trait get) {
  return [get](const HeldLoss& held) { return std::visit(get, held.loss); };
}

}  // namespace

void bind_data(py::module_& module) {
  py::class_<HeldMatrix>(module, "Matrix")
      .def_static("dense", dense_matrix)
      .def_static("csr", csr_matrix)
      .def_property_readonly("rows", [](const HeldMatrix& m) { return row_count(m.view); })
      .def_property_readonly("columns", [](const HeldMatrix& m) { return column_count(m.view); })
      .def_property_readonly("entries", [](const HeldMatrix& m) { return entry_count(m.view); })
      .def_property_readonly("sparse", [](const HeldMatrix& m) { return is_sparse(m.view); })
      .def_property_readonly("float32", [](const HeldMatrix& m) { return is_float32(m.view); })
      .def_readonly("arrays", &HeldMatrix::arrays)
      .def("copy_centered", copy_centered)
      .def("check_structure",
           [](const HeldMatrix& m, std::size_t threads) {
             without_gil([&](Interrupt& interrupt) {
               dispatch([&]<Level level>() { check_structure<level>(m.view, threads, interrupt); });
             });
           })
      .def("check_finite", [](const HeldMatrix& m, std::size_t threads) {
        without_gil([&](Interrupt& interrupt) {
          dispatch([&]<Level level>() { check_finite<level>(m.view, threads, interrupt); });
        });
      });

  py::class_<HeldDataset>(module, "Dataset")
      .def(py::init(&dataset))
      .def("estimate_robust_moments", estimate_moments)
      .def("estimate_row_variance",
           [](const HeldDataset& data) { return estimate_row_variance(data.view); });

  module.def("distinct_labels", [](const py::array& labels, std::size_t most) {
    return distinct_labels(labels_view(labels), labels.size(), most);
  });

  py::class_<HeldLoss>(module, "Loss")
      .def(py::init(
          [](std::string_view name, double epsilon) { return HeldLoss{make_loss(name, epsilon)}; }))
      .def_property_readonly("name", trait([](auto loss) { return loss.kName; }))
      .def_property_readonly("classifies", trait([](auto loss) { return loss.kClassifies; }))
      .def_property_readonly("smoothness", trait([](auto loss) { return loss.kSmoothness; }))
      .def_property_readonly("has_probabilities",
                             trait([]<class L>(L) { return HasProbabilities<L>; }))
      .def("value", elementwise([](auto loss, double z, double y) { return loss.value(z, y); }))
      .def("slope", elementwise([](auto loss, double z, double y) { return loss.slope(z, y); }));
}

}  // namespace tailsgd::bindings
