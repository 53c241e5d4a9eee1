target_sources(kiln_io PRIVATE
  attr_check.cc declared_attrs.cc named_outputs.cc tensorflow_ops.cc
  attr_proto.cc export.cc graph_writer.cc import_nodes.cc import_record.cc needed_nodes.cc
  node_adder.cc node_list.cc shared_names.cc sort_nodes.cc tensor_proto.cc unsupported_outputs.cc)
