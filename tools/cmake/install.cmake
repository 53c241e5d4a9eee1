# The installed package: headers, kiln::kiln, kiln::extended, kiln::io, kiln::mpi, kiln::c and the
# kiln program.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
get_target_property(KILN_LIBRARY_TYPE ${KILN_CORE_TARGET} TYPE)

set_target_properties(${KILN_CORE_TARGET} PROPERTIES EXPORT_NAME kiln)
install(TARGETS ${KILN_CORE_TARGET} EXPORT kiln-targets)
if(NOT BUILD_SHARED_LIBS)
  # A static library names what it links, so the package needs a name for that list too.
  set_target_properties(kiln_internal PROPERTIES EXPORT_NAME private_dependencies)
  install(TARGETS kiln_internal EXPORT kiln-targets)
  install(FILES ${CMAKE_CURRENT_LIST_DIR}/find_libdw.cmake DESTINATION ${package_dir})
endif()
install(EXPORT kiln-targets NAMESPACE kiln:: DESTINATION ${package_dir})
install(DIRECTORY include/kiln TYPE INCLUDE)

# The others have export files of their own, so that the core is found where their dependencies
# are not.
if(TARGET kiln_extended)
  set_target_properties(${KILN_EXTENDED_TARGET} PROPERTIES EXPORT_NAME extended)
  install(TARGETS ${KILN_EXTENDED_TARGET} EXPORT kiln-extended-targets)
  install(EXPORT kiln-extended-targets NAMESPACE kiln:: DESTINATION ${package_dir})
  install(FILES ${CMAKE_CURRENT_LIST_DIR}/find_text_libraries.cmake DESTINATION ${package_dir})
endif()
if(TARGET kiln_mpi)
  set_target_properties(${KILN_MPI_TARGET} PROPERTIES EXPORT_NAME mpi)
  install(TARGETS ${KILN_MPI_TARGET} EXPORT kiln-mpi-targets)
  install(EXPORT kiln-mpi-targets NAMESPACE kiln:: DESTINATION ${package_dir})
endif()
if(TARGET kiln_io)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set(origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  set_target_properties(${KILN_IO_TARGET} PROPERTIES EXPORT_NAME io)
  if(KILN_LIBRARY_TYPE STREQUAL "SHARED_LIBRARY")
    set_property(TARGET kiln_cli APPEND PROPERTY INSTALL_RPATH ${origin}/${bin_to_lib})
    set_property(TARGET kiln_c APPEND PROPERTY INSTALL_RPATH ${origin})
  endif()
  install(TARGETS ${KILN_IO_TARGET} EXPORT kiln-io-targets)
  install(EXPORT kiln-io-targets NAMESPACE kiln:: DESTINATION ${package_dir})
  install(FILES ${CMAKE_CURRENT_LIST_DIR}/find_leveldb.cmake ${CMAKE_CURRENT_LIST_DIR}/find_exif.cmake
          ${CMAKE_CURRENT_LIST_DIR}/find_zip.cmake
          DESTINATION ${package_dir})
  install(TARGETS kiln_cli)
  set_target_properties(kiln_c PROPERTIES EXPORT_NAME c)
  install(TARGETS kiln_c EXPORT kiln-c-targets)
  install(EXPORT kiln-c-targets NAMESPACE kiln:: DESTINATION ${package_dir})
endif()

# What is installed still finds dependencies that lie outside the system's folders.
foreach(target IN ITEMS kiln_shared kiln_cli kiln_c)
  if(TARGET ${target} AND NOT DEFINED CMAKE_INSTALL_RPATH_USE_LINK_PATH)
    set_property(TARGET ${target} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endforeach()

# The package looks for protobuf in the way that this build found it.
set(KILN_PROTOBUF_MODE MODULE)
if(Protobuf_DIR)
  set(KILN_PROTOBUF_MODE CONFIG)
endif()

configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/kiln-config.cmake.in kiln-config.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(kiln-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/kiln-config.cmake ${PROJECT_BINARY_DIR}/kiln-config-version.cmake
        DESTINATION ${package_dir})

# `cpack` in the build folder makes a .deb of the same files.
if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Kiln project" CACHE STRING "The maintainer that the .deb names")
  set(CPACK_PACKAGE_DESCRIPTION
      "A C++20 library with TensorFlow 1's Graph and Session model, its headers and its CMake package.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS libeigen3-dev)
  if(TARGET kiln_mpi)
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS openmpi-bin)
  endif()
  if(KILN_LIBRARY_TYPE STREQUAL "SHARED_LIBRARY")
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  else()
    # A program that links the static libraries links their dependencies too.
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "libabsl-dev, libtbb-dev")
    if(KILN_HAS_LIBDW)
      string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libdw-dev")
    endif()
    if(TARGET kiln_extended)
      string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libre2-dev, libfarmhash-dev, libutf8proc-dev")
    endif()
    if(TARGET kiln_io)
      string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS
             ", libprotobuf-dev, libleveldb-dev, libpng-dev, libjpeg-dev, libexif-dev, zlib1g-dev"
             ", libzip-dev, libgif-dev")
    endif()
    if(TARGET kiln_mpi)
      string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libopenmpi-dev")
    endif()
  endif()
  include(CPack)
endif()
