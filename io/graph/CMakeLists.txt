target_sources(kiln_io PRIVATE
  attr_proto.cc export.cc graph_writer.cc import_nodes.cc import_record.cc needed_nodes.cc
  node_adder.cc node_list.cc shared_names.cc sort_nodes.cc tensor_proto.cc unsupported_outputs.cc)
