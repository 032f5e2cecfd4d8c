// Choosing a GEMM's configuration.
#pragma once

#include "backend/tiles.hpp"
#include "dispatch/request.hpp"
#include "gatefold/activation.hpp"

namespace gatefold::detail {

struct GemmProblem {
  Operands operands;
  Index groups = 1;
  Index rows = 0;     ///< Of all groups together, or of each with `ragged_depth`.
  Index columns = 0;  ///< Of B. For listed groups, this and the depth are means.
  Index depth = 0;
  bool may_split = true;  ///< Whether work-groups may share a tile's depth.
  bool by_token = false;  ///< Each row has a work-group of its own, as in an expert layer for a few tokens.
  Index links = 1;        ///< Groups that a row's depth runs through, if the operands are chained.
};

/// The most scratch memory that partial tiles take.
constexpr Index max_split_bytes = 32 * mebibyte;

/// How the operands lie, beyond the arithmetic's type: for a request, and for a shape class.
Index storage_kind(const Operands& operands);
std::string storage_class(const Operands& operands);

Request request_of(const GemmProblem& problem);
std::string shape_class(const GemmProblem& problem);

/// Every configuration that can run the problem, with its estimated time. The set does not depend on the sizes.
std::vector<Candidate> candidates(const GemmProblem& problem, const DeviceInfo& device);

/// What becomes of a tile's sums.
struct Epilogue {
  DataType output = DataType::f32;
  std::optional<DataType> bias{};
  Activation activation = Activation::none;
  bool whole_vectors = false;  ///< Of C, D and the bias, and aligned ones.
  bool has_c = false;
  bool has_row_scale = false;
  bool has_scatter = false;
  bool short_sums = false;   ///< The error of each product counts.
  bool long_sums = false;    ///< They are added up from parts of the depth.
  bool b_read_once = false;  ///< A streamed B is the first to leave the cache.
};

Program gemm_program(const Config& config, const Operands& operands, bool has_offsets, const Epilogue& epilogue,
                     const DeviceInfo& device);

}  // namespace gatefold::detail
