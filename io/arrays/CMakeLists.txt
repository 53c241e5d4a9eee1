target_sources(kiln_io PRIVATE
  npy.cc npz.cc)
