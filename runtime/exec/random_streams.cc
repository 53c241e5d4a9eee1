#include "runtime/exec/random_streams.h"

#include <algorithm>
#include <random>

namespace kiln {

std::shared_ptr<RandomStream> RandomStreams::of(const Node* node, std::int64_t seed,
                                                std::int64_t seed2) {
  const MutexLock lock(mutex_);
  if (const auto found = streams_.find(node->serial); found != streams_.end()) {
    return found->second.stream;
  }
  auto stream = std::make_shared<RandomStream>();
  stream->seed = static_cast<std::uint64_t>(seed);
  stream->seed2 = static_cast<std::uint64_t>(seed2);
  if (seed == 0 && seed2 == 0) {
    std::random_device device;
    std::uniform_int_distribution<std::uint64_t> any;
    stream->seed = any(device);
    stream->seed2 = any(device);
  }
  streams_[node->serial] = {stream, node->name, node->id, node->in_scratch};
  return stream;
}

std::vector<SavedStream> RandomStreams::save() const {
  const MutexLock lock(mutex_);
  std::vector<SavedStream> saved;
  for (const auto& [serial, entry] : streams_) {
    const RandomStream& stream = *entry.stream;
    if (entry.in_scratch) continue;
    saved.push_back({entry.name, stream.seed, stream.seed2, stream.position});
  }
  std::sort(saved.begin(), saved.end(), [](auto& a, auto& b) { return a.node < b.node; });
  return saved;
}

void RandomStreams::note_positions() {
  const MutexLock lock(mutex_);
  for (auto& [serial, entry] : streams_) entry.noted_position = entry.stream->position;
}

void RandomStreams::rewind() {
  const MutexLock lock(mutex_);
  for (auto& [serial, entry] : streams_) entry.stream->position = entry.noted_position;
}

void RandomStreams::forget(const GraphStore& scratch) noexcept try {
  // scratch.node() locks the graphs, and the lock order in mutex.h puts those before mutex_.
  const auto graph_lock = scratch.root().lock();
  const auto scratch_lock = scratch.lock();
  const MutexLock lock(mutex_);
  std::erase_if(streams_, [&](const auto& entry) {
    return entry.second.in_scratch && scratch.node(entry.second.id, entry.first) != nullptr;
  });
} catch (const std::exception&) {
  // A fork left the graph unusable, so nothing will look for these streams again.
}

void RandomStreams::clear() noexcept {
  const MutexLock lock(mutex_);
  streams_.clear();
}

}  // namespace kiln
