target_sources(kiln_io PRIVATE
  calls.cc contexts.cc flat_scope.cc flat_writer.cc flow_graph.cc function_body.cc functions.cc
  lift_conds.cc lift_loops.cc lifter.cc loop_builder.cc special_forms.cc tensor_arrays.cc)
