/// \file
/// Tensor lists: what a loop collects its results in.
///
/// A list is an Output of dtype kVariant that can be a loop value or a branch's result, but cannot
/// be fed or fetched. It is a value like any other: an op that changes one gives a new list, and
/// works in place if nothing else needs the old one. An element that was never set reads as zeros.
/// Gradients flow through lists of floats.
#pragma once

#include <string>

#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// A list of `size` elements of `dtype` and `element_shape`, none of them set.
Output tensor_list(const Graph& graph, DType dtype, const Operand& size = 0,
                   const Shape& element_shape = Shape::unknown(), const OpOptions& options = {},
                   Location where = Location::here());

/// The rows of `tensor`, as a list.
Output tensor_list_from_tensor(const Operand& tensor, const OpOptions& options = {},
                               Location where = Location::here());

/// The number of elements, an int32 scalar.
Output tensor_list_length(const Output& list, const OpOptions& options = {},
                          Location where = Location::here());

/// The element at `index`, an int32 scalar.
Output tensor_list_get_item(const Output& list, const Operand& index, const OpOptions& options = {},
                            Location where = Location::here());

/// The list with `item` at `index`.
Output tensor_list_set_item(const Output& list, const Operand& index, const Operand& item,
                            const OpOptions& options = {}, Location where = Location::here());

/// The list with `item` added at its end.
Output tensor_list_push_back(const Output& list, const Operand& item, const OpOptions& options = {},
                             Location where = Location::here());

/// What tensor_list_pop_back() gives.
struct PopResult {
  Output list;  ///< The list without its last element.
  Output item;  ///< That element.
};

/// Takes the last element off the list.
PopResult tensor_list_pop_back(const Output& list, const OpOptions& options = {},
                               Location where = Location::here());

/// The options of the ops that make one tensor of many elements.
struct ListJoinOptions {
  /// What is known of the elements' shape, beyond what the list knows. It must be fully defined if
  /// no element is set.
  Shape element_shape = Shape::unknown();
  std::string name{};  ///< The node's name.
};

/// The elements, which must have one shape, stacked along a new first axis.
Output tensor_list_stack(const Output& list, const ListJoinOptions& options = {},
                         Location where = Location::here());

/// The elements at `indices`, an int32 vector, stacked.
Output tensor_list_gather(const Output& list, const Operand& indices,
                          const ListJoinOptions& options = {}, Location where = Location::here());

/// The elements joined along their first axis, in which they may differ.
Output tensor_list_concat(const Output& list, const ListJoinOptions& options = {},
                          Location where = Location::here());

/// The list with the rows of `tensor` at `indices`, made longer if they need it.
Output tensor_list_scatter(const Output& list, const Operand& indices, const Operand& tensor,
                           const OpOptions& options = {}, Location where = Location::here());

/// A list of `tensor`'s pieces along its first axis, whose `lengths` are an int64 vector.
Output tensor_list_split(const Operand& tensor, const Operand& lengths,
                         const OpOptions& options = {}, Location where = Location::here());

/// The list cut to `size` elements, or filled up with unset ones.
Output tensor_list_resize(const Output& list, const Operand& size, const OpOptions& options = {},
                          Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
