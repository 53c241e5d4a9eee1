target_sources(kiln_io PRIVATE
  compression.cc expansion.cc file.cc file_kind.cc proto_file.cc)
