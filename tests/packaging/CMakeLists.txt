# A user's project, which tools/check-packaging copies out of the checkout and builds.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)
enable_testing()

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
option(WITH_IO "Use kiln::io as well" ON)

if(GIT_URL)
  set(KILN_BUILD_IO ${WITH_IO})
  include(FetchContent)
  FetchContent_Declare(kiln GIT_REPOSITORY ${GIT_URL} GIT_TAG ${GIT_TAG})
  FetchContent_MakeAvailable(kiln)
elseif(WITH_IO)
  find_package(kiln 0.1 REQUIRED COMPONENTS io)
else()
  find_package(kiln 0.1 REQUIRED)
endif()

add_executable(uses_core uses_core.cc)
target_link_libraries(uses_core PRIVATE kiln::kiln)
add_test(NAME uses_core COMMAND uses_core)

if(WITH_IO)
  add_executable(uses_extended uses_extended.cc)
  target_link_libraries(uses_extended PRIVATE kiln::extended)
  add_test(NAME uses_extended COMMAND uses_extended)

  add_executable(uses_io uses_io.cc)
  target_link_libraries(uses_io PRIVATE kiln::io)
  add_test(NAME uses_io COMMAND uses_io)
endif()
