// DecodeJSONExample: a tf.Example from protobuf's JSON form to the binary one.
#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver.h>
#include <google/protobuf/util/type_resolver_util.h>

#include <memory>
#include <string>

#include "io/files/file.h"
#include "kiln/io/parse.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

namespace protobuf = google::protobuf;

// The converter needs only a description of the messages, and no generated classes.
constexpr const char* kExampleSchema = R"pb(
  name: "example.proto"
  syntax: "proto3"
  message_type {
    name: "BytesList"
    field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES }
  }
  message_type {
    name: "FloatList"
    field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT }
  }
  message_type {
    name: "Int64List"
    field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 }
  }
  message_type {
    name: "Feature"
    oneof_decl { name: "kind" }
    field { name: "bytes_list" number: 1 type_name: "BytesList" oneof_index: 0 }
    field { name: "float_list" number: 2 type_name: "FloatList" oneof_index: 0 }
    field { name: "int64_list" number: 3 type_name: "Int64List" oneof_index: 0 }
  }
  message_type {
    name: "Features"
    nested_type {
      name: "FeatureEntry"
      options { map_entry: true }
      field { name: "key" number: 1 type: TYPE_STRING }
      field { name: "value" number: 2 type_name: "Feature" }
    }
    field { name: "feature" number: 1 label: LABEL_REPEATED type_name: "FeatureEntry" }
  }
  message_type {
    name: "Example"
    field { name: "features" number: 1 type_name: "Features" }
  }
)pb";

class JsonExampleConverter {
 public:
  JsonExampleConverter()
      : resolver_(protobuf::util::NewTypeResolverForDescriptorPool("kiln", &pool_)) {
    protobuf::FileDescriptorProto schema;
    if (!protobuf::TextFormat::ParseFromString(kExampleSchema, &schema) ||
        pool_.BuildFile(schema) == nullptr) {
      throw InternalError("protobuf refuses the schema of tf.Example");
    }
  }

  std::string to_binary(std::string_view json) const {
    if (json.size() > io::kMaxFileBytes) {
      throw ResourceExhaustedError("the JSON text is past the limit of 2 GiB");
    }
    std::string binary;
    const auto status = protobuf::util::JsonToBinaryString(resolver_.get(), "kiln/Example",
                                                           {json.data(), json.size()}, &binary);
    if (!status.ok()) fail("Error while parsing JSON: ", printable(std::string(status.message())));
    return binary;
  }

 private:
  protobuf::DescriptorPool pool_;
  std::unique_ptr<protobuf::util::TypeResolver> resolver_;
};

Kernel prepare_decode_json_example(PrepareContext& context) {
  return [converter = std::make_shared<const JsonExampleConverter>(),
          count = context.shape(0).num_elements()](RunContext& run) {
    for (std::int64_t i = 0; i < count; ++i) {
      const std::string binary = converter->to_binary(run.input<std::string_view>(0)[i]);
      run.output<std::string_view>(0)[i] = run.keep(binary);
    }
  };
}

}  // namespace

void register_decode_json_example_op(OpRegistry& registry) {
  registry.add({.name = "DecodeJSONExample",
                .inputs = {input(DType::kString)},
                .infer = infer_like_first_input,
                .prepare = prepare_decode_json_example,
                .gradient = kNoGradient});
}

namespace ops {

Output decode_json_example(const Operand& json_examples, const OpOptions& options, Location where) {
  return add_tensor("DecodeJSONExample", {json_examples}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
