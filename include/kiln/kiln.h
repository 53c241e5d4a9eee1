/// \file
/// All of Kiln except files (kiln/io.h) and Eigen views (kiln/eigen.h).
#pragma once

#include "kiln/error.h"
#include "kiln/gradients.h"
#include "kiln/graph.h"
#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"
#include "kiln/ops/conv.h"
#include "kiln/ops/image.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "kiln/ops/random.h"
#include "kiln/ops/reductions.h"
#include "kiln/ops/state.h"
#include "kiln/scopes.h"
#include "kiln/session.h"
#include "kiln/tensor.h"
