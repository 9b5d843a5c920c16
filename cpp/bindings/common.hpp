// What the binding files share: views of Python's arrays, and the way to call the engine.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <span>

#include "tailsgd/dataset.hpp"
#include "tailsgd/errors.hpp"
#include "tailsgd/fields.hpp"
#include "tailsgd/losses.hpp"
#include "tailsgd/parallel.hpp"

namespace tailsgd::bindings {

namespace py = pybind11;
using namespace py::literals;

// An argument that is converted to contiguous, aligned doubles unless it already is.
using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast |
                                        py::detail::npy_api::NPY_ARRAY_ALIGNED_>;

inline std::span<const double> view(const Doubles& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}
inline std::span<const double> view(const Doubles& array, std::size_t size) {
  if (view(array).size() != size) refuse("expected ", size, " numbers, not ", array.size());
  return view(array);
}
template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  return py::array_t<T>(values.size(), values.data());
}

using Indices = py::array_t<std::uint64_t, py::array::c_style | py::array::forcecast>;

inline std::span<const std::uint64_t> view_indices(const Indices& array, std::size_t limit) {
  const std::span indices(array.data(), static_cast<std::size_t>(array.size()));
  for (const std::uint64_t index : indices) {
    if (index >= limit) refuse("index ", index, " is out of range for size ", limit);
  }
  return indices;
}

inline std::span<double> writable_view(Doubles& array) {
  return {array.mutable_data(), static_cast<std::size_t>(array.size())};
}

// A Target, as Python passes it.
using TargetPair = std::pair<std::optional<double>, double>;
inline Target to_target(const TargetPair& pair) { return {pair.first, pair.second}; }

// Views, with the arrays that keep them alive.
struct HeldMatrix {
  Matrix view;
  py::object arrays;
};
struct HeldDataset {
  Dataset view;
  py::object arrays;
};
struct HeldLoss {
  Loss loss;
};

// Gives up the GIL for as long as it lives.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ~ReleasedGil() { PyEval_RestoreThread(thread_); }

  // Runs Python's signal handlers, and throws what they raise.
  void check_signals() {
    PyEval_RestoreThread(thread_);
    std::exception_ptr raised;
    if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(py::error_already_set());
    PyEval_SaveThread();
    if (raised) std::rethrow_exception(raised);
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

// Runs work(interrupt) without the GIL. Ctrl-C stops it.
template <class Work>
decltype(auto) without_gil(Work&& work) {
  ReleasedGil released;
  Interrupt interrupt([&] { released.check_signals(); });
  return work(interrupt);
}

// Visitors that copy a run's state to a dict of arrays, and back from one.
FieldVisitor saver(py::dict& state);
FieldVisitor restorer(const py::dict& state);

void bind_data(py::module_& module);
void bind_oracles(py::module_& module);
void bind_passes(py::module_& module);
void bind_settings(py::module_& module);
void bind_solvers(py::module_& module);
void bind_svmlight(py::module_& module);
void bind_sgd(py::module_ module);

}  // namespace tailsgd::bindings
