// Rewrites a scheduled program so that it runs some instructions more than once. A repeat is a copy
// of the instruction, with values of its own, and each reader takes the latest copy of its input:
//
//   %1 = Tanh(%0)                          %1 = Tanh(%0)
//   %2 = MatMul(%1, %w)   0, 1, 0, 2  =>   %2 = MatMul(%1, %w)
//   %3 = TanhGrad(%1, %2)                  %4 = Tanh(%0)
//                                          %3 = TanhGrad(%4, %2)
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/plan/recomputable.h"

namespace kiln {

class Repeater {
 public:
  // `storage` and `graph` describe the program as it is now, and must outlive this.
  Repeater(Program& program, Preparations& preparations, const StorageMap& storage,
           const Recomputable& graph);

  // Makes the program run these positions of its first order. Each call starts from that order.
  void apply(std::span<const std::uint32_t> positions);

 private:
  // An instruction of the first order.
  struct Original {
    ValueList inputs;
    ValueList outputs;
    std::vector<Instr*> copies;  // Itself first. Later calls of apply() use them again.
    std::size_t copies_used = 0;
    const Value* viewed = nullptr;  // For a view, the copy of the buffer that it last looked at.
  };

  void emit(std::uint32_t at);
  void emit_views_for(const Value* value);
  const Value* latest_buffer_of(const Value* value) const;
  void count_uses();

  Program& program_;
  Preparations& preparations_;
  const StorageMap& storage_;
  const Recomputable& graph_;
  std::vector<Original> originals_;       // By position.
  std::vector<std::uint32_t> positions_;  // By Instr::id.
  std::vector<Value*> latest_;            // By Value::id.
};

}  // namespace kiln
