# Defines kiln::zip if libzip is there. The build and the installed package share this file.
# Debian's package file for libzip needs its tools, which libzip-dev does not install.
find_library(KILN_ZIP_LIBRARY zip)
if(KILN_ZIP_LIBRARY AND NOT TARGET kiln::zip)
  add_library(kiln::zip UNKNOWN IMPORTED)
  set_target_properties(kiln::zip PROPERTIES IMPORTED_LOCATION ${KILN_ZIP_LIBRARY})
endif()
