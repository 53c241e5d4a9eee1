// The three StringToHashBucket ops, and Fingerprint.
#include <bit>
#include <cstring>

#include "kiln/ops/strings.h"
#include "ops/common/builder.h"
#include "ops/extended/common/string_hashes.h"
#include "ops/extended/text/string_kernels.h"

namespace kiln {
namespace {

static_assert(std::endian::native == std::endian::little,
              "A fingerprint's bytes are little-endian");

constexpr std::int64_t kFingerprintBytes = 8;

void infer_buckets(InferContext& context) {
  const std::int64_t buckets = context.attrs().get_int("num_buckets");
  require(buckets >= 1, "num_buckets must be at least 1, but is ", buckets);
  context.add_output(DType::kInt64, context.shape(0));
}

template <class Hash>
Kernel bucket_kernel(const PrepareContext& context, Hash hash) {
  const auto buckets = static_cast<std::uint64_t>(context.attrs().get_int("num_buckets"));
  return map_strings(context, [=](RunContext& /*run*/, std::string_view text) {
    return static_cast<std::int64_t>(hash(text) % buckets);
  });
}

std::array<std::uint64_t, 2> hash_key_of(const Attrs& attrs) {
  const std::vector<std::int64_t>& key = attrs.get_ints("key");
  require(key.size() == 2, "Key must have 2 elements, but has ", key.size());
  return {static_cast<std::uint64_t>(key[0]), static_cast<std::uint64_t>(key[1])};
}

void infer_strong_buckets(InferContext& context) {
  hash_key_of(context.attrs());
  infer_buckets(context);
}

Kernel prepare_strong_buckets(PrepareContext& context) {
  return bucket_kernel(context, [key = hash_key_of(context.attrs())](std::string_view text) {
    return keyed_sip_hash(key, text);
  });
}

void infer_fingerprint(InferContext& context) {
  require_min_rank(context.shape(0), 1, "the data");
  with_rank(context.shape(1), 0, "the method");
  context.add_output(DType::kUInt8, {context.shape(0)[0], kFingerprintBytes});
}

// A row of several strings is hashed as the row of their fingerprints.
Kernel prepare_fingerprint(PrepareContext& context) {
  const Shape& shape = context.shape(0);
  return [rows = shape[0], width = product_of_dims(shape, 1, shape.rank()),
          dtype = context.dtype(0)](RunContext& run) {
    const std::string_view method = *run.input<std::string_view>(1);
    if (method != "farmhash64") fail("Unsupported method: ", excerpt_of(method));
    const bool has_strings = dtype == DType::kString;
    const char* bytes = run.input<char>(0);
    if (has_strings) {
      const std::span<std::uint64_t> hashes = run.temporary<std::uint64_t>(rows * width);
      for (std::size_t i = 0; i < hashes.size(); ++i) {
        hashes[i] = farm_fingerprint(run.input<std::string_view>(0)[i]);
      }
      bytes = reinterpret_cast<const char*>(hashes.data());
    }
    const std::size_t row_bytes = byte_size(has_strings ? DType::kUInt64 : dtype, {width});
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::uint64_t hash = farm_fingerprint(
          has_strings && width == 1 ? run.input<std::string_view>(0)[row]
                                    : std::string_view(bytes + (row * row_bytes), row_bytes));
      std::memcpy(run.output(0) + (row * kFingerprintBytes), &hash, sizeof(hash));
    }
  };
}

}  // namespace

void register_hash_bucket_ops(OpRegistry& registry) {
  registry.add({.name = "StringToHashBucket",
                .inputs = {kStringInput},
                .attrs = {"num_buckets"},
                .infer = infer_buckets,
                .prepare = [](PrepareContext& c) { return bucket_kernel(c, murmur_hash); },
                .gradient = kNoGradient});
  registry.add({.name = "StringToHashBucketFast",
                .inputs = {kStringInput},
                .attrs = {"num_buckets"},
                .infer = infer_buckets,
                .prepare = [](PrepareContext& c) { return bucket_kernel(c, farm_fingerprint); },
                .gradient = kNoGradient});
  registry.add({.name = "StringToHashBucketStrong",
                .inputs = {kStringInput},
                .attrs = {"num_buckets", "key"},
                .infer = infer_strong_buckets,
                .prepare = prepare_strong_buckets,
                .gradient = kNoGradient});
  registry.add({.name = "Fingerprint",
                .inputs = {input("T", kStorable), kStringInput},
                .infer = infer_fingerprint,
                .prepare = prepare_fingerprint,
                .gradient = kNoGradient});
}

namespace ops {

Output string_to_hash_bucket(const Operand& input, std::int64_t num_buckets,
                             const OpOptions& options, Location where) {
  return add_tensor("StringToHashBucket", {input}, {{"num_buckets", num_buckets}}, options.name,
                    where);
}

Output string_to_hash_bucket_fast(const Operand& input, std::int64_t num_buckets,
                                  const OpOptions& options, Location where) {
  return add_tensor("StringToHashBucketFast", {input}, {{"num_buckets", num_buckets}}, options.name,
                    where);
}

Output string_to_hash_bucket_strong(const Operand& input, std::int64_t num_buckets,
                                    const std::array<std::int64_t, 2>& key,
                                    const OpOptions& options, Location where) {
  return add_tensor("StringToHashBucketStrong", {input},
                    {{"num_buckets", num_buckets}, {"key", std::vector(key.begin(), key.end())}},
                    options.name, where);
}

Output fingerprint(const Operand& data, const OpOptions& options, Location where) {
  return add_tensor("Fingerprint", {data, "farmhash64"}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
