// The driver that keeps the weights on chip, over a product of few rows.
//
// With the strategy `sequence`, one work-group holds a whole cell for its batch rows. With `resident`, a team of
// work-groups shares one direction of every layer in the pass, and its members wait for each other at each phase. With
// `cell` the team does not wait: each launch runs one phase, every layer a step behind the one below.
//
// OpenCL does not promise that a team runs together, so waits are bounded. A member whose wait runs out leaves. The
// last member to leave then recovers: it runs the whole team's work by itself, a phase at a time, with the same code
// and so to the same bits. It starts from a copy of the initial states, since members that did finish have written the
// final ones, which may be the same memory.
//
// Needs the macros of persistent_steps.cl, and LIMITS_REGISTERS: 1 if the build options do.

#include "rnn/driver/persistent_steps.cl"

// The scratch memory has a counter for each team at `control_start`, the saved states at `values_start` and the
// histories at `operands_start`.
INLINE WorkRange whole_range(const Rnn* rnn, int team, int member) {
  const int directions = rnn->pass.packing.directions, layer = member / LAYER_MEMBERS;
  const int direction = team % directions, first_row = team / directions * TILE_M;
  const long team_cell = (long)team * rnn->pass.layers + layer;
  const long history_bytes = (long)(WAITS ? rnn->pass.steps + 1 : 2) * STEP_FRAMES * FRAME_BYTES(HIDDEN);
  const Steps live = live_steps(rnn, direction, first_row, TILE_M);
  const WorkRange range = {
      layer,
      direction,
      first_row,
      member % LAYER_MEMBERS * TILE_UNITS,
      live,
      live,
      PHASES,
      false,
      rnn->scratch + rnn->pass.operands_start + team_cell * history_bytes,
      history_bytes,
      rnn->scratch + rnn->pass.values_start + team_cell * STATES * TILE_M * rnn->pass.packing.hidden_pitch * 4};
  return range;
}

// One phase, counted from the first that is live. A second phase needs every member's operand, so each first runs up to
// there, and later runs the step whole.
INLINE WorkRange one_phase(WorkRange range, int phase_index) {
  range.resumes = true;
  range.steps.first = range.live.first + phase_index / PHASES;
  range.steps.end = range.steps.first + 1;
  range.phases = phase_index % PHASES + 1;
  return range;
}

INLINE int live_phases(WorkRange range) { return (range.live.end - range.live.first) * PHASES; }

// A required size would override the limit.
#if LIMITS_REGISTERS
#define PERSISTENT_KERNEL kernel
#else
#define PERSISTENT_KERNEL kernel __attribute__((reqd_work_group_size(COMPUTING_ITEMS, 1, 1)))
#endif

INLINE int team_members(const Rnn* rnn) { return STACKED ? rnn->pass.layers * LAYER_MEMBERS : LAYER_MEMBERS; }

#if WAITS

// Launches take turns with the two halves of the scratch memory. Each finds its own half all ones, and wipes what the
// last launch left in the other.
PERSISTENT_KERNEL void persistent(RNN_PARAMETERS, long stale_start, long stale_bytes) {
  KERNEL_PROLOGUE();
  local StepMemory memory;
  local int departures;
  const Rnn rnn = RNN_FROM_PARAMETERS;
  const int members = team_members(&rnn), team = (int)get_group_id(0) / members;

  // Range -1 is this member's own. Those of a recovery go by layer, phase and member.
  int recovered_phases = 0;
  NO_UNROLL
  for (int number = -1; number < members * recovered_phases; ++number) {
    const int phase = number / LAYER_MEMBERS;
    const int member =
        number < 0 ? (int)get_group_id(0) % members : phase / recovered_phases * LAYER_MEMBERS + number % LAYER_MEMBERS;
    WorkRange range = whole_range(&rnn, team, member);
    if (number >= 0) range = one_phase(range, phase % recovered_phases);
    const bool finished = run_range(&memory, &rnn, range);
    end_feed();
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // The range's stores are done, and local memory is free.
    if (number >= 0) continue;

    if (item_id() == 0) {
      const int own = finished ? 1 : GAVE_UP + 1;
      departures = add_ordered((global int*)(scratch + pass.control_start) + team, own) - (int)UNWRITTEN + own;
    }
    wipe(scratch + stale_start, stale_bytes);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // Everyone has the count.
    if (departures % GAVE_UP == members && departures >= GAVE_UP) recovered_phases = live_phases(range);
  }
}

#else

// A team's launches run the diagonals in turn, and the one before the first only posts the initial states.
PERSISTENT_KERNEL void persistent(RNN_PARAMETERS, int diagonal) {
  KERNEL_PROLOGUE();
  local StepMemory memory;
  const Rnn rnn = RNN_FROM_PARAMETERS;
  const int members = team_members(&rnn);
  WorkRange range = whole_range(&rnn, (int)get_group_id(0) / members, (int)get_group_id(0) % members);
  const int phase_index = diagonal - range.layer * PHASES;
  if (TEAM && diagonal >= 0) range = one_phase(range, phase_index);
  // A member with nothing to do runs no steps. PoCL 3.1 miscompiles a branch around them.
  if (TEAM && diagonal < 0) range.steps.end = range.steps.first;
  if (TEAM && diagonal >= 0 && (phase_index < 0 || phase_index >= live_phases(range))) range.steps = (Steps){-1, -1};
  run_range(&memory, &rnn, range);
  end_feed();
  // PoCL 3.1 takes the first work-item's branches for all others between a conditional barrier and the kernel's end.
  barrier(CLK_LOCAL_MEM_FENCE);
}

#endif
