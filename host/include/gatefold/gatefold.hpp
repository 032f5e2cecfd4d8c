// The whole C++ API.
#pragma once

#include "gatefold/call.hpp"
#include "gatefold/context.hpp"
#include "gatefold/device.hpp"
#include "gatefold/error.hpp"
#include "gatefold/experts.hpp"
#include "gatefold/gemm.hpp"
#include "gatefold/packed.hpp"
#include "gatefold/recurrent.hpp"
#include "gatefold/routing.hpp"
#include "gatefold/sum.hpp"
#include "gatefold/tuning.hpp"
#include "gatefold/view.hpp"
