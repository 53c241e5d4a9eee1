target_sources(kiln_io PRIVATE
  calls.cc contexts.cc effects.cc flat_scope.cc flat_writer.cc flow_graph.cc function_body.cc
  function_gradient.cc functions.cc lift_conds.cc lift_gradients.cc lift_loops.cc lifter.cc
  loop_builder.cc missed_writes.cc optionals.cc special_forms.cc tensor_arrays.cc)
