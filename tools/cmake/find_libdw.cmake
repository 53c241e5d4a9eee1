# Defines kiln::dw if elfutils' libdw is there. The build and the installed package share this file.
find_library(KILN_DW_LIBRARY dw)
if(KILN_DW_LIBRARY AND NOT TARGET kiln::dw)
  add_library(kiln::dw UNKNOWN IMPORTED)
  set_target_properties(kiln::dw PROPERTIES IMPORTED_LOCATION ${KILN_DW_LIBRARY})
endif()
