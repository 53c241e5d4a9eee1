// Deciding what a model file's saver is, as TensorFlow does when it imports the file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/model/model_file.h"
#include "io/model/object_variables.h"
#include "io/model/saver_trace.h"

namespace kiln::io {

struct FileSaver {
  SaverTrace trace{};
  std::optional<tf::SaverDef> def{};  // If the trace is that of the file's saver_def.
  // The file's global variables, as `tf.train.Saver()` stores them.
  std::vector<FileVariable> by_name{};
  std::vector<ObjectVariable> objects{};
  std::string warning{};  // Set if the keys are a guess.
};

// The file's nodes must still have their attributes.
FileSaver read_file_saver(const ModelFile& file);

}  // namespace kiln::io
