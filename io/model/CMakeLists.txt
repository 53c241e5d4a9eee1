target_sources(kiln_io PRIVATE
  collections.cc import.cc meta_graph_writer.cc model.cc model_file.cc saved_functions.cc saver.cc saver_keys.cc)
