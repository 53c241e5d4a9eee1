# Defines kiln::re2, kiln::farmhash and kiln::utf8proc, and lists those that are not there in
# KILN_MISSING_TEXT_LIBRARIES. The build and the installed package share this file.
set(KILN_MISSING_TEXT_LIBRARIES "")
foreach(_kiln_library IN ITEMS re2 farmhash utf8proc)
  string(TOUPPER KILN_${_kiln_library}_LIBRARY _kiln_location)
  find_library(${_kiln_location} ${_kiln_library})
  if(NOT ${_kiln_location})
    list(APPEND KILN_MISSING_TEXT_LIBRARIES ${_kiln_library})
  elseif(NOT TARGET kiln::${_kiln_library})
    add_library(kiln::${_kiln_library} UNKNOWN IMPORTED)
    set_target_properties(kiln::${_kiln_library} PROPERTIES IMPORTED_LOCATION ${${_kiln_location}})
  endif()
endforeach()
unset(_kiln_location)
