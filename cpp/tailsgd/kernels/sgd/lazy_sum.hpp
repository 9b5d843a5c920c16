// A running sum of the iterates w = scale·raw, which takes in an iterate in O(1):
//
//   Σ weight·w = settled + coefficient·raw − correction,
//
// where `coefficient` sums weight·scale. Whoever does raw += Δ must also do
// correction += coefficient·Δ. The difference cancels as the scale falls and as rounding piles up,
// so settle() now and then moves it into `settled`, in double precision.
#pragma once

#include <span>

#include "tailsgd/buffer.hpp"
#include "tailsgd/fields.hpp"
#include "tailsgd/kernels/sgd/support.hpp"

namespace tailsgd::TAILSGD_LEVEL {

template <class T>
struct Strided {
  T* data = nullptr;
  std::size_t stride = 1;
  T& operator[](std::size_t j) const { return data[j * stride]; }
};

template <class T>
struct LazySum {
  double coefficient = 0;
  Strided<T> correction;  // null until a window opens; in `storage`, or else paired with raw
  Buffer<T> storage;
  Buffer<double> settled;  // empty until it is needed

  void open(std::size_t size) {
    storage.resize(padded(size));
    correction = {storage.data(), 1};
  }

  void widen(std::size_t size) {
    if (correction.data) open(size);
    if (!settled.empty()) settled.resize(size);
  }

  void settle(Strided<T> raw, std::size_t size, const Support& support) {
    if (coefficient == 0) return;
    settled.resize(size);
    support.for_each(size, [&](std::size_t j) {
      settled[j] += unsettled(raw, j);
      correction[j] = 0;
    });
    coefficient = 0;
  }

  void add_to(std::span<double> to, Strided<T> raw, std::size_t size) const {
    for (std::size_t j = 0; j < settled.size(); ++j) to[j] += settled[j];
    for (std::size_t j = 0; coefficient != 0 && j < size; ++j) to[j] += unsettled(raw, j);
  }

  void clear(std::size_t size) {
    for (std::size_t j = 0; coefficient != 0 && j < size; ++j) correction[j] = 0;
    settled.clear();
    coefficient = 0;
  }

  void fields(const std::string& name, std::size_t size, const FieldVisitor& visit) {
    std::uint64_t has_settled = !settled.empty();
    visit(name + ".coefficient", std::span(&coefficient, 1));
    visit(name + ".has_settled", std::span(&has_settled, 1));
    if (coefficient != 0) open(size);
    settled.resize(has_settled ? size : 0);
    visit(name + ".correction", std::span(storage.data(), coefficient != 0 ? size : 0));
    visit(name + ".settled", std::span(settled));
  }

 private:
  double unsettled(Strided<T> raw, std::size_t j) const {
    return coefficient * raw[j] - correction[j];
  }
};

}  // namespace tailsgd::TAILSGD_LEVEL
