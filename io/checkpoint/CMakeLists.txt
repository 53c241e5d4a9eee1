target_sources(kiln_io PRIVATE
  crc32c.cc paths.cc reader.cc slice.cc table.cc writer.cc)
