// Tensor lists, as the TensorList ops and the tapes of loops pass them around.
//
// A list is a tree of blocks of eight slots, with the elements in its leaves. A part in which
// nothing is set has no block, and lists share the blocks that they have in common. So reserving,
// copying and changing one element cost the height of the tree, whatever the length. Gradients rely
// on that: the gradient of reading one element is a list of the full length with one element set.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "kiln/tensor.h"
#include "runtime/base/function_ref.h"

namespace kiln {

// Fills a list on demand, as a loop does a tape of which it has dropped a part.
class ListSource {
 public:
  // Says that the last reference to the list with this key is gone.
  virtual void forget(std::size_t key) noexcept = 0;

 protected:
  ~ListSource() = default;
};

// The value of a tensor list during a run. It travels as a Tensor of dtype kVariant whose buffer
// owns it, so it is shared, and copied on write, like any other. The list itself is the root block,
// and each block below is another TensorList, of which only the slots count.
class TensorList {
 public:
  // Gives a Tensor with an empty list that nothing else holds. The run pays for it.
  using NewBlock = FunctionRef<Tensor()>;
  using AddElements = FunctionRef<Tensor(const Tensor&, const Tensor&)>;

  // Empties the list. Every element must be compatible with `element_shape`, the promised shape.
  void reset(DType dtype, const Shape& element_shape);
  // Gives the caller one of the references in the slots, or nothing if none is left. This takes the
  // list apart, and only reset() makes it usable again.
  BufferRef take_any_slot() noexcept;

  DType dtype() const { return dtype_; }
  // What is known of all elements: as much as those that were set have in common.
  const Shape& element_shape() const { return any_set_ ? common_shape_ : promised_shape_; }
  const Shape& promised_shape() const { return promised_shape_; }
  std::size_t size() const { return size_; }
  // Without a value if it was never set, which stands for zeros.
  const Tensor& operator[](std::size_t index) const;

  // The blocks below this one, or a leaf's elements.
  std::span<const Tensor> slots() const { return slots_; }
  // What one block takes of the heap.
  static std::size_t block_bytes();

  void resize(std::size_t size, NewBlock new_block);
  // Throws InvalidArgumentError if the element has another dtype or does not fit the promised
  // shape.
  void set(std::size_t index, Tensor element, NewBlock new_block);
  // Drops the element, and the blocks that this leaves empty. No other list may share them.
  void unset(std::size_t index) noexcept { unset_in_block(index, level_); }
  // Adds `other` element by element, and grows to its length if that is greater. It visits only the
  // blocks that both lists have.
  void add(const TensorList& other, AddElements add_elements, NewBlock new_block);

  // A list that has a source must not be copied.
  ListSource* source() const { return source_; }
  void set_source(ListSource* source, std::size_t key) noexcept {
    source_ = source;
    source_key_ = key;
  }

 private:
  static constexpr int kSlotBits = 3;
  static constexpr std::size_t kSlots = std::size_t{1} << kSlotBits;

  // `level` is a block's height above the leaves.
  static std::size_t slot_for(std::size_t index, int level) {
    return (index >> (kSlotBits * level)) % kSlots;
  }
  static TensorList& writable_block(Tensor& slot, NewBlock new_block);

  void note_element(DType dtype, const Shape& shape);
  void add_level(NewBlock new_block);
  void unset_from(std::size_t first, NewBlock new_block);
  // Returns whether the block is empty afterwards.
  bool unset_in_block(std::size_t index, int level) noexcept;
  void add_block(const TensorList& other, int level, AddElements add_elements, NewBlock new_block);

  DType dtype_ = DType::kInvalid;
  bool any_set_ = false;
  int level_ = 0;
  std::size_t size_ = 0;
  std::array<Tensor, kSlots> slots_;
  Shape promised_shape_;
  Shape common_shape_;
  ListSource* source_ = nullptr;
  std::size_t source_key_ = 0;
};

// The list that the tensor carries, or null.
const TensorList* list_in(const Tensor& tensor);

}  // namespace kiln
