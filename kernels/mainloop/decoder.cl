// Brings a quantised B to a multiplier's block. A work-item fetches its packs a block ahead, and decodes them only as
// it stores them. For any other B these do nothing.
//
// Needs TILE_K.

#include MULTIPLIER
#include "format/operand.cl"

// A share is as much of one pack as a block has. Neighbouring work-items take neighbouring columns.
#define SHARE_DEPTH SMALLER(PACK, TILE_K)
#define BLOCK_SHARES (TILE_N * TILE_K / SHARE_DEPTH)
#define ITEM_SHARES (B_IS_QUANTISED ? CEIL_DIV(BLOCK_SHARES, COMPUTING_ITEMS) : 1)

typedef struct {
  Column columns[ITEM_SHARES];
  Pack packs[ITEM_SHARES];
} Decoder;

INLINE int share_line(int i) { return (i * COMPUTING_ITEMS + item_id()) % TILE_N; }
INLINE int share_k(int i) { return (i * COMPUTING_ITEMS + item_id()) / TILE_N * SHARE_DEPTH; }
INLINE bool has_share(int i) { return BLOCK_SHARES % COMPUTING_ITEMS == 0 || share_k(i) < TILE_K; }

INLINE void fetch_shares(Decoder* decoder, Operand b, int k, int depth) {
  UNROLL
  for (int i = 0; i < ITEM_SHARES; ++i) {
    const uint first = k + share_k(i);
    decoder->packs[i] =
        fetch_pack_if(has_share(i) && first < depth, decoder->columns[i], b, (b.first_k % PACK + first) / PACK);
  }
}

INLINE void start_decoder(Decoder* decoder, Operand b, int depth) {
  if (!B_IS_QUANTISED) return;
  UNROLL
  for (int i = 0; i < ITEM_SHARES; ++i) decoder->columns[i] = nearest_column(b, share_line(i));
  fetch_shares(decoder, b, 0, depth);
}

INLINE void stage_octet(local BlockData* block, int line, int k, Pack pack, int octet) {
#ifdef STAGES_FLOATS
  stage_vector(block, TRAITS_B, line, k, decode_values(pack, octet).lo);
  stage_vector(block, TRAITS_B, line, k + VECTOR_SIZE, decode_values(pack, octet).hi);
#elif OPERAND_TYPE == F32
  stage_chunk(block, TRAITS_B, line, k, as_uint4(decode_values(pack, octet).lo));
  stage_chunk(block, TRAITS_B, line, k + CHUNK, as_uint4(decode_values(pack, octet).hi));
#else
  stage_chunk(block, TRAITS_B, line, k, operand_words(pack, octet));
#endif
}

// Stores the block that starts at `k`, which is the one last fetched.
INLINE void store_shares(const Decoder* decoder, local BlockData* block, Operand b, int k) {
  UNROLL
  for (int i = 0; i < ITEM_SHARES; ++i) {
    if (!has_share(i)) continue;
    const int first_octet = SHARE_DEPTH == PACK ? 0 : (uint)(b.first_k + k) % PACK / OCTET;
    UNROLL
    for (int octet = 0; octet < SHARE_DEPTH / OCTET; ++octet) {
      stage_octet(block, share_line(i), share_k(i) + octet * OCTET, decoder->packs[i], first_octet + octet);
    }
  }
}

// The blocks come in order.
INLINE void decode_block(Decoder* decoder, local BlockData* block, Operand b, int k, int depth) {
  if (!B_IS_QUANTISED) return;
  store_shares(decoder, block, b, k);
  fetch_shares(decoder, b, k + TILE_K, depth);
}
