// The variables of a TensorFlow 2 model. Its file lists none in collections: an object graph says
// which there are, under which keys they are saved, and which are trainable.
//
// Keras 3 complicates this. For each weight it adds a stand-in variable, which only the saver uses,
// and whose initializer copies the weight. An export saves the weight under a second key too.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/model/saver_trace.h"
#include "io/tensorflow/import/import_nodes.h"

namespace kiln::io {

struct ObjectVariable {
  std::string node;  // Its name in the file.
  bool trainable = false;
};

// Gives each stand-in's key to the weight that it stands for, and each variable of `saver` its name
// in the object graph. Returns a SavedModel's variables, in the order of its objects.
std::vector<ObjectVariable> apply_object_graph(const tf::MetaGraphDef& meta, SaverTrace& saver);

// Adds them to the global and trainable collections.
void collect_object_variables(Change& change, const std::vector<ObjectVariable>& variables,
                              const NodesByName& nodes, std::string_view prefix);

}  // namespace kiln::io
