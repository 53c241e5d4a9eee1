target_sources(kiln_io PRIVATE
  back_edges.cc endpoints.cc files.cc
  carried_tensors.cc collections.cc file_saver.cc import.cc imported_keys.cc imported_saver.cc
  main_op.cc meta_graph_writer.cc model.cc model_file.cc object_variables.cc random_streams.cc
  restore.cc saved_functions.cc saver.cc saver_trace.cc)
