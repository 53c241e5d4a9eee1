# Hot loops, compiled once for each instruction set. isa.h shows how to add a family of them.

set(isas baseline)
set(avx2_flags -mavx2 -mfma)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 takes the _mm512_undefined_ps() in its own headers for a fault.
  list(APPEND avx512_flags -Wno-maybe-uninitialized -Wno-uninitialized)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  list(APPEND isas avx2 avx512)
endif()
set_property(GLOBAL PROPERTY KILN_ISAS ${isas})

file(GLOB loops CONFIGURE_DEPENDS *.cc)
foreach(isa IN LISTS isas)
  set(copy kiln_kernels_${isa})
  add_library(${copy} OBJECT ${loops})
  kiln_configure_target(${copy})
  target_include_directories(${copy} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${copy} PRIVATE Eigen3::Eigen)
  # Renaming Eigen's namespace keeps the linker from mixing the copies' inline functions.
  target_compile_definitions(${copy} PRIVATE
    KILN_ISA_NAMESPACE=${isa} Eigen=kiln_eigen_${isa} EIGEN_NO_DEBUG EIGEN_DONT_PARALLELIZE)
  target_compile_options(${copy} PRIVATE
    -O3 -fno-exceptions -fno-math-errno -Wno-ignored-attributes ${${isa}_flags})
  set_target_properties(${copy} PROPERTIES
    POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF)
  # These files are not compiled as one, which would change what the compiler inlines.
  kiln_precompile(${copy} <Eigen/Core>)
  if(NOT isa STREQUAL "baseline")
    # The linter need not read each file three times.
    set_target_properties(${copy} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
  target_sources(kiln PRIVATE $<TARGET_OBJECTS:${copy}>)
endforeach()
