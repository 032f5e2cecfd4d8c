// The known-answer test of waits between work-groups. In each round, a work-group posts one more than its neighbour did
// in the round before. If every post is seen in time, the last round's are all ROUNDS.
//
// Needs ROUNDS.

#define VECTOR_SIZE 2
#define WAITS 1
#include "common/exchange.cl"

// `history` has a chunk for each round and work-group.
kernel void relay(Bytes history, int spin_limit) {
  const int groups = get_num_groups(0), group = get_group_id(0);
  uint4 seen = 0;
  for (int round = 0; round < ROUNDS; ++round) {
    for (int word = 0; word < 4; ++word) post(history + (round * groups + group) * 16 + 4 * word, seen.x + 1);
    do {
      seen = peek(seen, history + (round * groups + (group + 1) % groups) * 16, true);
    } while (is_unwritten(seen) && --spin_limit >= 0);
    if (spin_limit < 0) return;
  }
}
