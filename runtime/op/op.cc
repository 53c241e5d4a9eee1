#include "runtime/op/op.h"

#include <algorithm>

#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"
#include "runtime/base/shared_mutex.h"

namespace kiln {

double cost_of(const SizedContext& context) {
  if (context.op().cost != nullptr) return context.op().cost(context);
  std::int64_t elements = 0;
  const auto count = [&](const TensorInfo& info) {
    if (has_static_shape(info)) elements = std::max(elements, info.shape.num_elements());
  };
  for (int i = 0; i < context.input_count(); ++i) count(context.input(i));
  for (int i = 0; i < context.output_count(); ++i) count(context.output(i));
  return static_cast<double>(elements);
}

bool is_expanded(const OpContext& context) {
  const Rewrites& rewrites = context.op().rewrites;
  if (rewrites.expand == nullptr) return false;
  for (int i = 0; i < context.input_count(); ++i) {
    if (rewrites.expand_for.contains(context.dtype(i))) return true;
  }
  return rewrites.expand_for == kAnyDType;
}

struct OpRegistry::Impl {
  const OpDef* find_own(std::string_view name) const {
    const ReaderLock lock(mutex);
    const auto found = ops.find(name);
    return found != ops.end() ? found->second.get() : nullptr;
  }

  Conversion conversion;
  HashSet<std::string_view> reserved;
  const OpRegistry* fallback = nullptr;
  mutable SharedMutex mutex;
  HashMap<std::string_view, std::unique_ptr<const OpDef>> ops ABSL_GUARDED_BY(mutex);
  // A thread that was reading at a fork would keep the child's add() waiting for ever, so the child
  // resets the mutex. No thread was writing: add() runs inside a Change, which a fork waits for.
  ForkHook fork_hook{ForkHook::Rank::kCache, [this](ForkHook::Moment moment) {
                       if (moment == ForkHook::Moment::kInChild) leak_and_reset(mutex);
                     }};
};

OpRegistry::OpRegistry(const OpRegistry* fallback) : impl_(std::make_unique<Impl>()) {
  impl_->fallback = fallback;
}

OpRegistry::~OpRegistry() = default;

const OpDef& OpRegistry::add(OpDef op) {
  auto owned = std::make_unique<const OpDef>(std::move(op));
  const std::string_view name = owned->name;
  const WriterLock lock(impl_->mutex);
  if (impl_->ops.contains(name) ||
      (impl_->fallback && impl_->fallback->impl_->reserved.contains(name))) {
    throw AlreadyExistsError(cat("there is already an op named '", name, "'"));
  }
  return *impl_->ops.emplace(name, std::move(owned)).first->second;
}

const OpDef* OpRegistry::find(std::string_view name) const {
  if (const OpDef* op = impl_->fallback ? impl_->fallback->find(name) : nullptr) return op;
  return impl_->find_own(name);
}

const OpDef* OpRegistry::find_for_user(std::string_view name) const {
  const OpDef* op = impl_->find_own(name);
  return op == nullptr && impl_->fallback != nullptr ? impl_->fallback->find(name) : op;
}

const OpDef& OpRegistry::get(std::string_view name) const {
  const OpDef* op = find(name);
  if (op == nullptr) throw NotFoundError(cat("there is no op named '", printable(name), "'"));
  return *op;
}

std::vector<const OpDef*> OpRegistry::all() const {
  const ReaderLock lock(impl_->mutex);
  std::vector<const OpDef*> ops;
  ops.reserve(impl_->ops.size());
  for (const auto& [name, op] : impl_->ops) ops.push_back(op.get());
  std::sort(ops.begin(), ops.end(), [](auto* a, auto* b) { return a->name < b->name; });
  return ops;
}

void OpRegistry::reserve(const OpDef& op) { impl_->reserved.insert(op.name); }

void OpRegistry::set_conversion(Conversion conversion) { impl_->conversion = conversion; }

const Conversion& OpRegistry::conversion() const {
  return impl_->fallback != nullptr ? impl_->fallback->conversion() : impl_->conversion;
}

}  // namespace kiln
