/// \file
/// The op families outside the core: text, look-up tables, sparse and ragged tensors, signals,
/// decompositions, quantization and more. Link kiln::extended, or kiln::io, which brings it along.
#pragma once

#include "kiln/kiln.h"
#include "kiln/ops/bitwise.h"
#include "kiln/ops/counting.h"
#include "kiln/ops/ctc.h"
#include "kiln/ops/decoding.h"
#include "kiln/ops/decompositions.h"
#include "kiln/ops/lookup.h"
#include "kiln/ops/quantization.h"
#include "kiln/ops/ragged.h"
#include "kiln/ops/rearranging.h"
#include "kiln/ops/recurrent.h"
#include "kiln/ops/sampling.h"
#include "kiln/ops/signal.h"
#include "kiln/ops/sparse.h"
#include "kiln/ops/special.h"
#include "kiln/ops/stateless_random.h"
#include "kiln/ops/strings.h"
#include "kiln/ops/vision.h"
#include "kiln/ops/volumes.h"
