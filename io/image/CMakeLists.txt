target_sources(kiln_io PRIVATE
  image.cc jpeg.cc png.cc)
