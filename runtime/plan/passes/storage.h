// Which memory each value of a scheduled program lives in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/plan/passes/preparation.h"
#include "runtime/plan/program.h"

namespace kiln {

// Memory that one value has, or that several share as views or by computing in place.
struct Storage {
  enum class Kind : std::uint8_t {
    kArena,
    kPooled,  // A slot that the executor fills before the step that writes it.
    kMade,    // A slot that its kernel fills, or takes over from a variable.
    kGiven,   // A slot that is filled before the first step.
    kConstant,
    kMerged,  // No longer used: its values moved to the storage `into`.
  };

  Kind kind = Kind::kArena;
  bool escapes = false;     // Whether a step takes it as a Tensor, which others may then share.
  std::uint32_t first = 0;  // The steps at which it is live, both included.
  std::uint32_t last = 0;
  std::uint32_t into = 0;
  std::size_t bytes = 0;
  const Value* value = nullptr;  // The one that it was made for.
};

class StorageMap {
 public:
  // `preparations` has one entry for each instruction of the program's order.
  StorageMap(Program& program, const std::vector<Preparation>& preparations);

  std::vector<Storage>& storages() { return storages_; }
  bool has(const Value* value) const { return places_[value->id].storage != kNone; }
  std::uint32_t storage_of(const Value* value) const;
  std::size_t offset_of(const Value* value) const { return places_[value->id].offset; }
  // Whether the value is all of its storage.
  bool fills_storage(const Value* value) const;

 private:
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};
  struct Place {
    std::uint32_t storage = kNone;
    std::size_t offset = 0;
  };

  void add_storage(const Value* value, Storage::Kind kind, std::uint32_t step);
  void assign(const Instr& instr, const Preparation& preparation, std::uint32_t step, bool is_end);
  bool may_overwrite(const Instr& instr, const Preparation& preparation, Preparation::InPlace pair,
                     std::uint32_t step) const;

  std::vector<Place> places_;  // By Value::id.
  std::vector<Storage> storages_;
};

// Whether the executor hands the input over as a Tensor.
bool is_taken_as_tensor(const Instr& instr, int input);

}  // namespace kiln
