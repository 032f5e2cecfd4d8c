// A layer's options in a checkpoint's metadata, under keys such as PREFIXgatefold.activation.
#pragma once

#include "checkpoint/tensor_files.hpp"
#include "gatefold/checkpoint.hpp"

namespace gatefold::checkpoint {

/// `options` and what the metadata add to them. Refuses a contradiction, and a key or value that it does not know.
LoadOptions with_recorded(const TensorFiles& files, LoadOptions options);

}  // namespace gatefold::checkpoint
