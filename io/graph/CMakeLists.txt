target_sources(kiln_io PRIVATE
  attr_check.cc attr_proto.cc declared_attrs.cc export.cc graph_writer.cc import_nodes.cc
  import_record.cc named_outputs.cc needed_nodes.cc node_adder.cc node_list.cc shared_names.cc
  sort_nodes.cc tensor_proto.cc tensorflow_ops.cc unsupported_outputs.cc)
