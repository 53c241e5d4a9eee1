target_sources(kiln PRIVATE
  assert.cc
  branch.cc
  control_ops.cc
  list_elements.cc
  list_tensors.cc
  lists.cc
  loop.cc
  over_rows.cc
  recall.cc
  region_call.cc
  regions.cc)
