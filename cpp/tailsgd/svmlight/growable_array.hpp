#pragma once

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace tailsgd::svmlight {

// An array of numbers that grows with realloc, which remaps a large block instead of copying it.
// Unlike a vector's, its new items are uninitialised, for threads to fill.
template <class T>
class GrowableArray {
 public:
  T* data() const { return items_.get(); }
  std::size_t size() const { return size_; }

  void resize(std::size_t size) {
    if (size > capacity_ || !items_) {
      reallocate(std::bit_ceil(size));
      advise_huge_pages();
    }
    size_ = size;
  }

  // Transfers ownership of the items, which the caller frees with std::free.
  T* release() {
    reallocate(size_ + 1);  // realloc may free a block of no bytes
    size_ = capacity_ = 0;
    return items_.release();
  }

 private:
  struct Free {
    void operator()(T* items) const { std::free(items); }
  };

  void reallocate(std::size_t capacity) {
    void* moved = std::realloc(items_.get(), capacity * sizeof(T));
    if (!moved) throw std::bad_alloc();
    static_cast<void>(items_.release());
    items_.reset(static_cast<T*>(moved));
    capacity_ = capacity;
  }

  // Faulting in small pages takes as long as parsing does. The advice starts at the page of
  // malloc's header, since a mapping that is advised in part can no longer be remapped.
  void advise_huge_pages() const {
#ifdef MADV_HUGEPAGE
    constexpr std::uintptr_t kPage = 4096, kMinAdvisedBytes = 4 << 20;
    const auto address = reinterpret_cast<std::uintptr_t>(data());
    if (capacity_ * sizeof(T) < kMinAdvisedBytes) return;
    madvise(reinterpret_cast<void*>(address - address % kPage),
            capacity_ * sizeof(T) + address % kPage, MADV_HUGEPAGE);
#endif
  }

  std::unique_ptr<T, Free> items_;
  std::size_t size_ = 0, capacity_ = 0;
};

}  // namespace tailsgd::svmlight
