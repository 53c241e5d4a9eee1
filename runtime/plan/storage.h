// Which memory each value of a program lives in. A Storage is one block of memory. Several values
// share one if they are views of it, or if a kernel writes its output over an input that has no
// later reader:
//
//   position                 storage
//   0   %1 = Exp(%0)         %0 is given. %1 gets a new storage A.
//   1   %2 = Reshape(%1)     A view of A.
//   2   %3 = Tanh(%2)        In place in A, since nothing reads %1 or %2 later.
//   3   %4 = Sum(%3)         A is live from 0 to 3. %4 is a result, so it comes from the pool.
//
// The scheduler and the final plan use this one model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/plan/lane_window.h"
#include "runtime/plan/preparations.h"
#include "runtime/plan/program.h"

namespace kiln {

struct Storage {
  enum class Kind : std::uint8_t {
    kArena,
    kPooled,   // A slot that the executor fills before the kernel that writes it.
    kMade,     // A slot that its kernel fills.
    kUpdated,  // A slot that takes over a variable's buffer.
    kGiven,    // A slot that is filled before the first kernel.
    kConstant,
    kMerged,  // No longer used: its values moved to the storage `into`.
  };

  Kind kind = Kind::kArena;
  // Whether a kernel or the caller takes it as a Tensor, which may then outlive the run.
  bool escapes = false;
  std::uint32_t first = 0;  // The positions in the order at which it is live, both included.
  std::uint32_t last = 0;
  std::uint32_t into = 0;
  std::size_t bytes = 0;
  const Value* value = nullptr;       // The one that it was made for.
  const Value* overwrites = nullptr;  // For kMerged, the input that its value is written over.
};

class StorageMap {
 public:
  // Gives each value a storage, or a place in one if it is a view. Only `first` and `last` depend
  // on the program's present order.
  StorageMap(const Program& program, const Preparations& preparations);

  // Whether the output can be written over the input, if the instruction is that one's last reader.
  bool can_overwrite(const Instr& instr, Preparation::InPlace pair) const;
  // Merges the storages of all such pairs.
  void overwrite_dead_inputs();
  // The arena is reused by the next run, so what escapes cannot be there.
  void move_escaping_to_pool();
  // The first change and the last, for lanes that run side by side. What they read from before
  // their window lasts until after it, and what they make is live throughout it.
  void keep_shared_inputs(std::span<const LaneWindow> windows);
  void keep_lanes_apart(std::span<const LaneWindow> windows);

  const std::vector<Storage>& storages() const { return storages_; }
  bool has(const Value* value) const { return places_[value->id].storage != kNone; }
  std::uint32_t storage_of(const Value* value) const;
  // The storage that the value had before any was merged.
  const Storage& first_storage_of(const Value* value) const {
    return storages_[places_[value->id].storage];
  }
  std::size_t offset_of(const Value* value) const { return places_[value->id].offset; }
  // Whether the value is all of its storage.
  bool fills_storage(const Value* value) const;

 private:
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};
  struct Place {
    std::uint32_t storage = kNone;
    std::size_t offset = 0;
  };

  void add_storage(const Value* value, Storage::Kind kind, std::uint32_t at);
  void assign(const Instr& instr, std::uint32_t at);

  const Program& program_;
  const Preparations& preparations_;
  std::vector<Place> places_;  // By Value::id.
  std::vector<Storage> storages_;
};

// Whether the executor hands the input over as a Tensor.
bool is_taken_as_tensor(const Instr& instr, int input);

}  // namespace kiln
