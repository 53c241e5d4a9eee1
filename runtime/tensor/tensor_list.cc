#include "runtime/tensor/tensor_list.h"

#include <algorithm>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/strings.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {

void TensorList::reset(DType dtype, const Shape& element_shape) {
  dtype_ = dtype;
  promised_shape_ = element_shape;
  any_set_ = false;
  level_ = 0;
  size_ = 0;
  for (Tensor& slot : slots_) TensorAccess::release_buffer(slot);
}

BufferRef TensorList::take_any_slot() noexcept {
  if (source_ != nullptr) std::exchange(source_, nullptr)->forget(source_key_);
  auto* const slot = std::ranges::find_if(slots_, &Tensor::has_value);
  return slot != slots_.end() ? TensorAccess::release_buffer(*slot) : BufferRef();
}

const Tensor& TensorList::operator[](std::size_t index) const {
  const Tensor* slot = &slots_[slot_for(index, level_)];
  for (int level = level_ - 1; level >= 0 && slot->has_value(); --level) {
    slot = &list_in(*slot)->slots_[slot_for(index, level)];
  }
  return *slot;
}

std::size_t TensorList::block_bytes() { return heap_bytes(sizeof(TensorList)); }

// The block in the slot, which is first made if there is none, or copied if it is shared.
TensorList& TensorList::writable_block(Tensor& slot, NewBlock new_block) {
  if (!slot.has_value() || !TensorAccess::buffer(slot)->is_unique()) {
    Tensor block = new_block();
    if (slot.has_value()) TensorAccess::buffer(block)->list()->slots_ = list_in(slot)->slots_;
    slot = std::move(block);
  }
  return *TensorAccess::buffer(slot)->list();
}

void TensorList::add_level(NewBlock new_block) {
  if (std::ranges::any_of(slots_, &Tensor::has_value)) {
    Tensor below = new_block();
    TensorAccess::buffer(below)->list()->slots_.swap(slots_);
    slots_[0] = std::move(below);
  }
  ++level_;
}

// Follows the path to element `first`, and drops all that lies after that path.
void TensorList::unset_from(std::size_t first, NewBlock new_block) {
  TensorList* block = this;
  for (int level = level_;; --level) {
    const std::size_t place = slot_for(first, level);
    const bool starts_slot = first % (std::size_t{1} << (kSlotBits * level)) == 0;
    for (std::size_t i = starts_slot ? place : place + 1; i < kSlots; ++i) {
      TensorAccess::release_buffer(block->slots_[i]);
    }
    if (!block->slots_[place].has_value()) return;
    block = &writable_block(block->slots_[place], new_block);
  }
}

bool TensorList::unset_in_block(std::size_t index, int level) noexcept {
  Tensor& slot = slots_[slot_for(index, level)];
  if (level == 0 ||
      (slot.has_value() && TensorAccess::buffer(slot)->list()->unset_in_block(index, level - 1))) {
    TensorAccess::release_buffer(slot);
  }
  return std::ranges::none_of(slots_, &Tensor::has_value);
}

void TensorList::resize(std::size_t size, NewBlock new_block) {
  if (size < size_) unset_from(size, new_block);
  while (size > kSlots << (kSlotBits * level_)) add_level(new_block);
  size_ = size;
}

void TensorList::note_element(DType dtype, const Shape& shape) {
  require(dtype == dtype_ && promised_shape_.is_compatible_with(shape), "a list of ", dtype_, " ",
          promised_shape_, " cannot hold ", dtype, " ", shape);
  if (!any_set_) {
    common_shape_ = shape;
  } else if (common_shape_ != shape) {
    common_shape_ = relax_shapes(common_shape_, shape);
  }
  any_set_ = true;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved, which the check overlooks.
void TensorList::set(std::size_t index, Tensor element, NewBlock new_block) {
  if (element.has_value()) {
    note_element(element.dtype(), element.shape());
    own_characters(element);
  }
  TensorList* block = this;
  for (int level = level_; level > 0; --level) {
    block = &writable_block(block->slots_[slot_for(index, level)], new_block);
  }
  block->slots_[slot_for(index, 0)] = std::move(element);
}

// It recurses once for each level, of which an int32 length makes at most eleven.
void TensorList::add_block(const TensorList& other, int level, AddElements add_elements,
                           NewBlock new_block) {
  for (std::size_t i = 0; i < kSlots; ++i) {
    const Tensor& term = other.slots_[i];
    if (!term.has_value()) continue;
    if (!slots_[i].has_value()) {
      slots_[i] = term;
    } else if (level == 0) {
      slots_[i] = add_elements(slots_[i], term);
    } else {
      writable_block(slots_[i], new_block)
          .add_block(*list_in(term), level - 1, add_elements, new_block);
    }
  }
}

void TensorList::add(const TensorList& other, AddElements add_elements, NewBlock new_block) {
  resize(std::max(size_, other.size_), new_block);
  if (!other.any_set_) return;
  note_element(other.dtype_, other.common_shape_);
  while (level_ < other.level_) add_level(new_block);
  TensorList* block = this;
  for (int level = level_; level > other.level_; --level) {
    block = &writable_block(block->slots_[0], new_block);
  }
  block->add_block(other, other.level_, add_elements, new_block);
}

const TensorList* list_in(const Tensor& tensor) {
  return tensor.dtype() == DType::kVariant ? TensorAccess::buffer(tensor)->list() : nullptr;
}

}  // namespace kiln
