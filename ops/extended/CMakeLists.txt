# kiln::extended: the op families that need further libraries, or would slow the core's build.
include(${PROJECT_SOURCE_DIR}/tools/cmake/find_text_libraries.cmake)
if(KILN_MISSING_TEXT_LIBRARIES)
  message(FATAL_ERROR "kiln::extended needs these libraries: ${KILN_MISSING_TEXT_LIBRARIES}")
endif()
find_path(KILN_RE2_INCLUDE_DIR re2/re2.h REQUIRED)
find_path(KILN_FARMHASH_INCLUDE_DIR farmhash.h REQUIRED)
find_path(KILN_UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)

add_library(kiln_extended STATIC)
# One folder a family of ops.
kiln_add_folders(kiln_extended *)
kiln_configure_library(kiln_extended)
kiln_compile_by_folder(kiln_extended)
kiln_precompile(kiln_extended ${library_headers})
kiln_list_ops(kiln_extended extended)
target_include_directories(kiln_extended SYSTEM PRIVATE
  ${KILN_RE2_INCLUDE_DIR} ${KILN_FARMHASH_INCLUDE_DIR} ${KILN_UTF8PROC_INCLUDE_DIR})
# Eigen must not abort, start threads, or put its working memory on a small stack.
target_compile_definitions(kiln_extended PRIVATE
  EIGEN_NO_DEBUG EIGEN_DONT_PARALLELIZE EIGEN_STACK_ALLOCATION_LIMIT=4096)
target_link_libraries(kiln_extended PUBLIC kiln PRIVATE
  kiln_internal absl::str_format kiln::re2 kiln::farmhash kiln::utf8proc)
