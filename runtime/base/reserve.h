// Room for a vector that is about to be filled, and may be very large.
#pragma once

#include <cstddef>
#include <vector>

#include "runtime/base/pages.h"

namespace kiln {

template <class T>
void reserve_in_huge_pages(std::vector<T>& items, std::size_t count) {
  items.reserve(count);
  prefer_huge_pages(items.data(), count * sizeof(T));
}

}  // namespace kiln
