/// \file
/// TensorFlow's model files and checkpoints, NumPy's arrays, and images. Link kiln::io.
///
/// Every function here tells a file's kind from its content, and names the file in what it throws:
/// NotFoundError or PermissionDeniedError if it cannot be opened, DataLossError if it is truncated
/// or damaged, UnimplementedError for a format that Kiln does not read, and ResourceExhaustedError
/// past a limit or on a full disk. A file is written whole or not at all.
#pragma once

#include "kiln/io/endpoints.h"
#include "kiln/io/export.h"
#include "kiln/io/file_ops.h"
#include "kiln/io/files.h"
#include "kiln/io/image.h"
#include "kiln/io/image_codecs.h"
#include "kiln/io/import.h"
#include "kiln/io/npy.h"
#include "kiln/io/parse.h"
#include "kiln/io/read_file.h"
#include "kiln/io/saver.h"
#include "kiln/io/summaries.h"
#include "kiln/io/summary_writer.h"
#include "kiln/io/vocabulary.h"
