/// \file
/// Ops that make tensors, describe them and move their elements about. They take any dtype
/// unless they say otherwise, and a negative axis counts from the end.
#pragma once

#include "kiln/ops/array/fill.h"
#include "kiln/ops/array/indexing.h"
#include "kiln/ops/array/layout.h"
#include "kiln/ops/array/matrices.h"
#include "kiln/ops/array/shapes.h"
#include "kiln/ops/array/slicing.h"
