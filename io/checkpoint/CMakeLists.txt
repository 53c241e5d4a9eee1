target_sources(kiln_io PRIVATE
  crc32c.cc locate.cc paths.cc raw_entry.cc reader.cc slice.cc state_file.cc table.cc
  without_graph.cc writer.cc)
