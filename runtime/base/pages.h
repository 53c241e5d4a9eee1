// Hints to the operating system about large blocks of memory. Each applies to the whole pages
// inside the block, and does nothing where the system lacks it.
#pragma once

#include <cstddef>

namespace kiln {

// Asks for huge pages, if the block is large enough. The first touch of each small page is a fault
// that costs several times as much as filling the page.
void prefer_huge_pages(void* block, std::size_t bytes) noexcept;
// Maps all the pages in one call, for a block that is about to be filled.
void map_pages_now(void* block, std::size_t bytes) noexcept;
// Gives the pages of a block that is about to be freed back to the system. The allocator would keep
// them, for the thread that allocated them.
void discard_pages(void* block, std::size_t bytes) noexcept;

}  // namespace kiln
