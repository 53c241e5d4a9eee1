// The build includes this in every source of kiln::extended, kiln::io and kiln::mpi.
//
// A linker takes from a static library only the objects that something refers to. This reference
// makes it take the library's list of ops along with any other object, and the list then replaces
// the core's empty one in ops/registry.cc.
#pragma once

namespace kiln {

extern const char KILN_OP_LIST;  // NOLINT(readability-identifier-naming): the build defines it.

namespace {
[[gnu::used]] const char* const kOpListAnchor = &KILN_OP_LIST;
}  // namespace

}  // namespace kiln
