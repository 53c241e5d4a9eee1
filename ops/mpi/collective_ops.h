// The ops of kiln::mpi. An all-reduce is three nodes, so that other kernels can run while the data
// travels:
//
//   bucket = MpiPack(weight, tensors...)                  joins the tensors, times the weight
//   MpiAllReduceStart(order, weight, bucket, shapes...)   starts to reduce the bucket in place
//   results... = MpiAllReduceWait(bucket, shapes...)      after the start; views of the bucket
//
// The scheduler runs an instruction as soon as it can if that frees as much as it allocates. A pack
// does, since it is the gradients' last reader, and a start allocates nothing. That is what puts
// them in the middle of the backward pass.
//
//   all = MpiAllGather(order, weight, tensor)             joins along axis 0, and blocks
//
// `order` is a variable of the graph, which each op that starts an exchange updates. A run performs
// a variable's updates in the order they were built, whatever the shapes and the schedule. So all
// ranks start their exchanges in one order, and no all-reduce needs an edge to another.
#pragma once

#include <string_view>

namespace kiln::mpi {

// Holds `order`, a local bool. It is true once the ranks have compared graphs and broadcast.
inline constexpr std::string_view kOrderCollection = "mpi_order";

}  // namespace kiln::mpi
