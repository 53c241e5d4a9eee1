# Defines kiln::leveldb if LevelDB's library is there. The build and the installed package share
# this file. Debian's package file for LevelDB links Snappy, which libleveldb-dev does not install.
find_library(KILN_LEVELDB_LIBRARY leveldb)
if(KILN_LEVELDB_LIBRARY AND NOT TARGET kiln::leveldb)
  add_library(kiln::leveldb UNKNOWN IMPORTED)
  set_target_properties(kiln::leveldb PROPERTIES IMPORTED_LOCATION ${KILN_LEVELDB_LIBRARY})
endif()
