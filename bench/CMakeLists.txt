find_package(benchmark CONFIG REQUIRED)

function(kiln_configure_benchmark target)
  kiln_configure_target(${target})
  # The time is spent in the library, so more optimization here would only slow the build.
  target_compile_options(${target} PRIVATE -O1)
endfunction()

add_library(kiln_bench_models STATIC models.cc)
kiln_configure_benchmark(kiln_bench_models)
target_include_directories(kiln_bench_models PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_bench_models PUBLIC kiln::kiln)

set(core_benchmarks overhead serving side_by_side)
if(NOT BUILD_SHARED_LIBS)
  list(APPEND core_benchmarks kernels)  # It calls internals, which a shared library hides.
endif()
foreach(name IN LISTS core_benchmarks)
  add_executable(${name} ${name}.cc)
  kiln_configure_benchmark(${name})
  target_link_libraries(${name} PRIVATE kiln_bench_models benchmark::benchmark)
endforeach()
if(TARGET kernels AND TARGET kiln_extended)
  target_link_libraries(kernels PRIVATE kiln::extended)
  target_compile_definitions(kernels PRIVATE KILN_BENCH_EXTENDED)
endif()

if(TARGET kiln_io)
  foreach(name IN ITEMS scaling soak)
    add_executable(${name} ${name}.cc)
    kiln_configure_benchmark(${name})
    target_link_libraries(${name} PRIVATE kiln_bench_models kiln::io benchmark::benchmark)
  endforeach()
  target_sources(scaling PRIVATE scaling_shapes.cc)

  # The patterns are a library, because tests/bench checks that they show what they claim to.
  add_library(kiln_patterns STATIC blowup/patterns.cc)
  kiln_configure_benchmark(kiln_patterns)
  target_link_libraries(kiln_patterns PUBLIC kiln_bench_models PRIVATE kiln::io)

  add_executable(blowup
    blowup/limits.cc blowup/main.cc blowup/series.cc blowup/targets.cc blowup/unrolled.cc)
  kiln_configure_benchmark(blowup)
  target_link_libraries(blowup PRIVATE kiln_patterns benchmark::benchmark)
endif()

if(TARGET kiln_mpi)
  add_executable(data_parallel data_parallel.cc)
  kiln_configure_benchmark(data_parallel)
  target_link_libraries(data_parallel PRIVATE kiln_bench_models kiln::mpi)
endif()
