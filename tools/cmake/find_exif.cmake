# Defines kiln::exif if libexif is there. The build and the installed package share this file,
# because libexif has no package file of its own.
find_library(KILN_EXIF_LIBRARY exif)
if(KILN_EXIF_LIBRARY AND NOT TARGET kiln::exif)
  add_library(kiln::exif UNKNOWN IMPORTED)
  set_target_properties(kiln::exif PROPERTIES IMPORTED_LOCATION ${KILN_EXIF_LIBRARY})
endif()
