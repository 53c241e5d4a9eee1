# Defines protobuf::libprotobuf and protobuf::protoc for the folder that includes this file.
# Protobuf's own package file knows the libraries that newer versions need; Debian 12 has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
