target_sources(kiln_io PRIVATE
  compression.cc expansion.cc file.cc file_kind.cc output_file.cc permissions.cc proto_file.cc
  system_call.cc)
