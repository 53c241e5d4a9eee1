target_sources(kiln_io PRIVATE
  image.cc jpeg.cc orientation.cc png.cc)
