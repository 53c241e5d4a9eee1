# kiln_test_example(NAME [EXPECT regex...] [ARGS argument...]): the tests run the program with ARGS.
# It must succeed, and print what each EXPECT matches, in that order.
function(kiln_test_example name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "LIBRARIES;EXPECT;ARGS")
  if(KILN_BUILD_TESTS)
    add_test(NAME example_${name} COMMAND ${CMAKE_COMMAND}
             "-DCOMMAND=$<TARGET_FILE:${name}>;${ARG_ARGS}" "-DEXPECT=${ARG_EXPECT}"
             -P ${PROJECT_SOURCE_DIR}/tools/cmake/expect_output.cmake)
  endif()
endfunction()

# kiln_add_example(NAME [LIBRARIES target...] ...): builds NAME.cc, and tests it in that way.
function(kiln_add_example name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "LIBRARIES;EXPECT;ARGS")
  add_executable(${name} ${name}.cc)
  kiln_configure_target(${name})
  # Kiln's messages need line tables to name a line's callers, and cannot see a call that the
  # compiler has turned into a jump.
  target_compile_options(${name} PRIVATE $<$<NOT:$<CONFIG:Debug,RelWithDebInfo>>:-g1>
                         -fno-optimize-sibling-calls)
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} kiln::kiln)
  kiln_test_example(${ARGV})
endfunction()

# Without libdw, a caller is only an address.
set(caller "called from ")
if(KILN_HAS_LIBDW)
  string(APPEND caller "[a-z_]+[.]cc:[0-9]+ in ")
endif()

kiln_add_example(expression_in_a_loop EXPECT
  "50000 nodes came from expression_in_a_loop.cc"
  "Graph is finalized and cannot be modified" "tried to add AddV2" "${caller}"
  "Stopped at iteration 1," "[^0-9]0 nodes were added"
  "Stopped at iteration 2," "tried to add .*Concat" "Joined: .200, 1000.")

kiln_add_example(custom_op LIBRARIES Eigen3::Eigen
  EXPECT "squared loss: 9.27" "Huber loss:   2.10")

if(TARGET kiln_io)
  find_package(ZLIB REQUIRED)
  add_executable(fashion_mnist fashion_mnist.cc)
  kiln_configure_target(fashion_mnist)
  target_link_libraries(fashion_mnist PRIVATE kiln::io kiln::kiln ZLIB::ZLIB)
  if(TARGET kiln_mpi)
    target_link_libraries(fashion_mnist PRIVATE kiln::mpi)
    target_compile_definitions(fashion_mnist PRIVATE WITH_MPI)
  endif()

  # The arguments after the name are the command that launches the program, if any.
  function(kiln_test_fashion_mnist name)
    set(command ${ARGN} $<TARGET_FILE:fashion_mnist>)
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND}
             "-DPROGRAM=${command}" -DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/${name}_checkpoints
             -P ${PROJECT_SOURCE_DIR}/tests/ops/train/resume.cmake)
    if(NOT EXISTS /usr/share/datasets/fashion-mnist)
      set_tests_properties(${name} PROPERTIES DISABLED ON)
    endif()
  endfunction()
  if(KILN_BUILD_TESTS)
    kiln_test_fashion_mnist(example_fashion_mnist)
  endif()
  if(KILN_BUILD_TESTS AND TARGET kiln_mpi)
    include(${PROJECT_SOURCE_DIR}/tests/packaging/local_ranks.cmake)
    kiln_test_fashion_mnist(example_fashion_mnist_on_2 ${KILN_LOCAL_RANKS} 2)
  endif()
endif()

if(TARGET kiln_io)
  add_executable(char_transformer char_transformer.cc)
  kiln_configure_target(char_transformer)
  target_link_libraries(char_transformer PRIVATE kiln::io kiln::kiln ZLIB::ZLIB)
  if(KILN_BUILD_TESTS)
    add_test(NAME example_char_transformer COMMAND ${CMAKE_COMMAND}
             -DPROGRAM=$<TARGET_FILE:char_transformer> -DKILN=$<TARGET_FILE:kiln_cli>
             -DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/char_transformer_runs
             -P ${PROJECT_SOURCE_DIR}/tests/ops/train/char_transformer.cmake)
  endif()
endif()

find_package(Threads REQUIRED)
kiln_add_example(serve_from_threads LIBRARIES Threads::Threads EXPECT
  "16000 of 16000 answers" "A bad request: Cannot feed" "After it, 2000 more")

if(TARGET kiln_io)
  kiln_add_example(load_a_model_once LIBRARIES kiln::io EXPECT
    "holds 2000 variables" "Graph is finalized" "tried to import"
    "grew by 8000 nodes" "Graph is finalized" "tried to add ArgMax"
    "4000 of 4000 answers were right, and 0 nodes"
    "uninitialized value dense/kernel" "outlives its session and graph: .1, 8." "graph is gone")

  kiln_add_example(segment_a_folder LIBRARIES kiln::io EXPECT
    "grew by 4000 nodes [(][12][0-9][.][0-9] MiB[)]" "Graph is finalized" "tried to add ResizeBilinear"
    "shapes1.png .96, 224.: 9[0-9]% right" "shapes4.png .192, 128.: 9[0-9]% right"
    "\n0 nodes were added")

  kiln_add_example(style_features LIBRARIES kiln::io EXPECT
    "RANDOM weights" "grew by [0-9]+ nodes [(]7[0-9][.][0-9] MiB[)]"
    "Graph is finalized" "tried to add Const" "${caller}" "was fetched from"
    "\n0 nodes were added" "The loss went to [12]?[0-9]% of its start")

  kiln_add_example(cost_over_labels LIBRARIES kiln::io EXPECT
    "still 14 variables" "Graph is finalized"
    "Keeping the sum takes [4-9][.][0-9] times" "keeps the sum in [12][0-9]% of the memory"
    "comes out (9|1[01])[0-9] times too large"
    "images alone: [5-7][0-9]% right" "ones too: (8[5-9]|9[0-9])% right")

  add_executable(fine_tune fine_tune.cc)
  kiln_configure_target(fine_tune)
  target_link_libraries(fine_tune PRIVATE kiln::io kiln::kiln)
  if(KILN_BUILD_TESTS)
    add_test(NAME example_fine_tune COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:fine_tune>
             -DMODELS=${PROJECT_SOURCE_DIR}/tests/io/model/fixtures/tuning
             -DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/tuning
             -P ${PROJECT_SOURCE_DIR}/tests/examples/fine_tune.cmake)
  endif()
endif()

if(TARGET kiln_c)
  enable_language(C)
  add_executable(serve_from_c serve_from_c.c)
  set_target_properties(serve_from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(serve_from_c PRIVATE -Wall -Wextra -Wpedantic
                         $<$<BOOL:${KILN_WARNINGS_AS_ERRORS}>:-Werror>)
  target_link_libraries(serve_from_c PRIVATE kiln::c)
  kiln_test_example(serve_from_c ARGS ${PROJECT_SOURCE_DIR}/tests/io/fixtures/saved_model_2 EXPECT
    "Answered 1000 requests" "Graph is finalized" "serve_from_c.c:[0-9]+ tried to import")
endif()
