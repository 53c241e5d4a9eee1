/// \file
/// Training: optimizers, clipping, learning-rate schedules and moving averages.
#pragma once

#include "kiln/train/accumulation.h"
#include "kiln/train/batcher.h"
#include "kiln/train/clipping.h"
#include "kiln/train/moving_average.h"
#include "kiln/train/optimizers.h"
#include "kiln/train/schedules.h"
#include "kiln/train/weight_decay.h"
