// The GRU with its weights on chip for the whole launch, on NVIDIA's tensor cores.
//
// As `sequence`, one work-group holds a whole cell for its batch rows. As `resident`, a team of work-groups shares one
// direction of every layer in the pass, and its members wait for each other at each step.
//
// OpenCL does not promise that they run together, so waits are bounded. A member whose wait runs out leaves. The last
// member to leave then runs the whole team's work by itself, a step at a time, with the same code and so to the same
// bits. It starts from a copy of h0, since members that did finish have written h_n, which may be the same memory.

#define VECTOR_SIZE 2
#include "arch/nvidia.cl"
#include "common/storage.cl"
#include "common/sub_groups.cl"
#include "mma/mma_sync_fragments.cl"

#include "common/k_slices.cl"
#include "rnn/pass.cl"

#include "rnn/chip_weights.cl"
#include "rnn/gates.cl"

#include "rnn/chip_rows.cl"

#include "rnn/chip_prefetch.cl"
#include "rnn/chip_steps.cl"

// Launches take turns with the two halves of the scratch memory. Each finds its own half all ones, and wipes what the
// last launch left in the other. A half has a counter for each team at `control_start`, the resumable states at
// `state_start` and the histories at `operands_start`.
INLINE Shift shift_of(const Gru* gru, int team, int member) {
  const int directions = gru->pass.packing.directions, layer = member / LAYER_MEMBERS;
  const long team_cell = (long)team * gru->pass.layers + layer;
  const long history_bytes = (long)(gru->pass.steps * PHASES + 1) * FRAME_BYTES(HIDDEN);
  const Shift shift = {
      layer,
      team % directions,
      team / directions * TILE_M,
      member % LAYER_MEMBERS * TILE_UNITS,
      0,
      gru->pass.steps,
      false,
      gru->scratch + gru->pass.operands_start + team_cell * history_bytes,
      history_bytes,
      false,
      (global float*)(gru->scratch + gru->pass.state_start) + team_cell * TILE_M * gru->pass.packing.hidden_pitch};
  return shift;
}

// The shifts of a member that finishes alone go by layer, step, phase and member. A second phase needs every member's
// r * h, so each first runs up to there, and later runs the step whole.
INLINE Shift lone_shift(const Gru* gru, int team, int number) {
  const int tick = number / LAYER_MEMBERS, layer_ticks = gru->pass.steps * PHASES;
  Shift shift = shift_of(gru, team, tick / layer_ticks * LAYER_MEMBERS + number % LAYER_MEMBERS);
  shift.alone = true;
  shift.first_step = tick % layer_ticks / PHASES;
  shift.end_step = shift.first_step + 1;
  shift.stop_at_reset = tick % PHASES < PHASES - 1;
  return shift;
}

INLINE void wipe(Bytes start, long bytes) {
  for (long at = get_global_id(0) * 16; at < bytes; at += get_global_size(0) * 16) {
    *(global uint4*)(start + at) = (uint4)UNWRITTEN;
  }
}

kernel __attribute__((reqd_work_group_size(COMPUTING_ITEMS, 1, 1))) void on_chip(GRU_PARAMETERS, long stale_start,
                                                                                 long stale_bytes) {
  KERNEL_PROLOGUE();
  local ChipMemory memory;
  local int departures;
  const Gru gru = GRU_FROM_PARAMETERS;
  const int members = STACKED ? pass.layers * LAYER_MEMBERS : LAYER_MEMBERS, team = (int)get_group_id(0) / members;

  // Shift -1 is this member's own.
  int lone_shifts = 0;
  NO_UNROLL
  for (int number = -1; number < lone_shifts; ++number) {
    const Shift shift =
        number < 0 ? shift_of(&gru, team, (int)get_group_id(0) % members) : lone_shift(&gru, team, number);
    const bool finished = run_shift(&memory, &gru, shift);
    AWAIT_COPY_GROUPS(0);
    if (!TEAM) return;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // The shift's stores are done, and local memory is free.
    if (number >= 0) continue;

    if (item_id() == 0) {
      const int own = finished ? 1 : GAVE_UP + 1;
      departures = add_ordered((global int*)(scratch + pass.control_start) + team, own) - (int)UNWRITTEN + own;
    }
    wipe(scratch + stale_start, stale_bytes);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // Everyone has the count.
    if (departures % GAVE_UP != members) return;
    if (departures >= GAVE_UP) lone_shifts = members * pass.steps * PHASES;
  }
}
