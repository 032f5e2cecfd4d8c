// A CPU's sweep of quantised weights: one row times a panel. The scales apply to sums of levels, and the offsets to
// sums of the row. Some packs are decoded first, so that the loop of the products waits for nothing.
//
// Codes in one plane are multiplied IN_WORDS: a vector is the packs of two columns as they lie. A mask and a conversion
// take a code from every word, and the row's value makes up for the bits below it. Other levels pass through memory
// as f16, since a load widens them at twice the rate of registers, and a vector is one column's octet.

#include "mainloop/stream_memory.cl"

#define IN_WORDS (LEVELS_ARE_CODES && HIGH_BITS == 0)
#define PANEL_VECTORS (IN_WORDS ? PANEL_COLUMNS / 2 : PANEL_COLUMNS)
#define DECODED_PACKS (IN_WORDS ? 64 : 24)

// A run is the octets that share their scales.
#define PACK_RUNS (PACK_OCTETS / SCALED_OCTETS)

// Each half of a vector then finds its column's scale within that half.
#define IN_SCALE_ORDER(columns) (IN_WORDS ? (columns).s02461357 : (columns))

typedef struct {
  float8 octets[TILE_K / OCTET], totals[BLOCK_PACKS * PACK_RUNS];
} StagedRow;

typedef struct {
  float8 scales[PACK_RUNS];
  uint8 halves[IN_WORDS ? 1 : PANEL_COLUMNS / 2 * PACK_OCTETS];  // By pair of columns, and then by octet.
} DecodedPack;

// Where in its word an octet's even or odd code is converted. The highest would reach the sign, and so comes down.
INLINE int converted_bit(int octet, int odd) { return (16 * odd + octet * LOW_BITS) % (32 - LOW_BITS); }

INLINE void stage_row(StagedRow* row, ConstBytes start, int first_octet, int packs) {
  for (int run = 0; run < packs * PACK_RUNS; ++run) {
    float8 total = -0.0f;
    UNROLL
    for (int i = 0; i < SCALED_OCTETS; ++i) {
      const float8 values = staged_form(fetch_row_octet(start, true, first_octet + run * SCALED_OCTETS + i));
      const float2 units = (float2)(1.0f / (1 << converted_bit(i, 0)), 1.0f / (1 << converted_bit(i, 1)));
      row->octets[run * SCALED_OCTETS + i] =
          IN_WORDS ? values.s02461357 * units.xxxxyyyy : values * (SCALE_COMES_LAST ? LEVEL_UNIT : 1);
      total += values;
    }
    row->totals[run] = SCALE_COMES_LAST ? (total.even + total.odd).xyzwxyzw : (float8)lane_total(total);
  }
}

// ---- Decoding

INLINE Places panel_places(Operand b, int pack) {
  return places_of((Column){0, 0}, b.tensor.depth, b.first_k / PACK + pack);
}

INLINE Side fine_entries(Operand b, ConstBytes panel, int pack) {
  ConstBytes at = panel + panel_places(b, pack).fine;
  return FINE_BYTES == 1   ? convert_uint8(IN_SCALE_ORDER(*(global const uchar8*)at))
         : FINE_BYTES == 2 ? convert_uint8(IN_SCALE_ORDER(*(global const ushort8*)at))
                           : (Side)0;
}

// LEVEL_HALVES of two columns. A small float takes three wide instructions: its sign goes to the top, where an
// arithmetic shift leaves it.
INLINE uint8 pair_halves(Operand b, ConstBytes panel, int pack, int octet, int pair) {
  if (LEVELS_ARE_CODES) {
    return (uint8)(LEVEL_HALVES(fetch_pack_if(true, (Column){panel, 2 * pair}, b, pack), octet),
                   LEVEL_HALVES(fetch_pack_if(true, (Column){panel, 2 * pair + 1}, b, pack), octet));
  }
  const uint mask = LEVEL_HALVES((Pack){(uint4)UINT_MAX}, 0).x;
  const ushort16 codes = ((global const ushort16*)(panel + panel_places(b, pack).low))[pair];
  return as_uint8(as_short16(codes << (ushort)(16 - (octet + 1) * LOW_BITS)) >> (short)clz(mask << 1)) & mask;
}

// Returns what the offsets add.
INLINE float8 decode_packs(DecodedPack* to, const StagedRow* row, Operand b, ConstBytes panel, long pack, long end) {
  const uint coarse_packs = COARSE_DEPTH > 0 ? COARSE_DEPTH / PACK : INT_MAX;
  float8 offsets = 0, other_offsets = 0;  // In turn, so that no addition waits for the last.
  while (pack < end) {
    // This plane may start half-way through a vector.
    const Side coarse =
        COARSE_DEPTH > 0 ? vload8(0, (global const uint*)(panel + panel_places(b, pack).coarse)) : (Side)0;
    const long coarse_end = min(pack + coarse_packs - (uint)(b.first_k / PACK + pack) % coarse_packs, end);
    for (; pack < coarse_end; ++pack, ++to) {
      UNROLL
      for (int run = 0; run < PACK_RUNS; ++run) {
        const Scales scales = scales_of(fine_entries(b, panel, pack), IN_SCALE_ORDER(coarse), run * SCALED_OCTETS);
        to->scales[run] = scales.scale * (IN_WORDS || SCALE_COMES_LAST ? 1 : LEVEL_UNIT);
        if (SCALE_COMES_LAST) continue;
        const float8 added = multiply_add(scales.offset, row->totals[pack * PACK_RUNS + run], other_offsets);
        other_offsets = offsets;
        offsets = added;
      }
      UNROLL
      for (int i = 0; i < (IN_WORDS ? 0 : PACK_OCTETS * PANEL_COLUMNS / 2); ++i) {
        to->halves[i] = pair_halves(b, panel, pack, i % PACK_OCTETS, i / PACK_OCTETS);
      }
    }
  }
  return IN_WORDS ? (offsets + other_offsets).s04152637 : offsets + other_offsets;
}

// ---- The products

// The value of its column for each lane of a vector of words.
INLINE float8 spread(float8 all, int vector) {
  return vector == 0 ? all.s00004444 : vector == 1 ? all.s11115555 : vector == 2 ? all.s22226666 : all.s33337777;
}

INLINE void multiply_words(float8* sums, const DecodedPack* decoded, const StagedRow* row, Operand b, ConstBytes panel,
                           long pack) {
  // Kept in registers, these would leave too few for the sums.
  global const volatile uint8* words = (global const uint8*)(panel + panel_places(b, pack).low);
  const float8 offsets = scales_of(fine_entries(b, panel, pack), 0, 0).offset;
  float8 parts[PANEL_VECTORS];
  UNROLL
  for (int i = 0; i < PANEL_VECTORS; ++i) {
    parts[i] = SCALE_COMES_LAST ? row->totals[pack] * spread(offsets, i) : (float8)-0.0f;
  }
  UNROLL
  for (int code = 0; code < 2 * PACK_OCTETS; ++code) {
    const uint from = code % 2 * 16 + code / 2 * LOW_BITS, to = converted_bit(code / 2, code % 2);
    const float4 values = ((const float4*)(row->octets + pack * PACK_OCTETS))[code];
    UNROLL
    for (int i = 0; i < PANEL_VECTORS; ++i) {
      const uint8 levels = words[i] >> (from - to) & ((1u << LOW_BITS) - 1) << to;
      parts[i] = multiply_add(convert_float8(as_int8(levels)), values.xyzwxyzw, parts[i]);
    }
  }
  UNROLL
  for (int i = 0; i < PANEL_VECTORS; ++i) sums[i] = multiply_add(parts[i], spread(decoded->scales[0], i), sums[i]);
}

INLINE void multiply_halves(float8* sums, const volatile DecodedPack* decoded, const StagedRow* row, long pack) {
  UNROLL
  for (int i = 0; i < PACK_RUNS * PANEL_VECTORS; ++i) {
    const int run = i / PANEL_VECTORS, column = i % PANEL_VECTORS;
    float8 part = -0.0f;
    UNROLL
    for (int octet = run * SCALED_OCTETS; octet < (run + 1) * SCALED_OCTETS; ++octet) {
      const volatile uint4* pair = (const volatile uint4*)(decoded->halves + column / 2 * PACK_OCTETS + octet);
      const float8 levels = widen_octet(pair[column % 2], F16);
      part = multiply_add(levels, row->octets[pack * PACK_OCTETS + octet], part);
    }
    const float8 scale = ((const volatile float*)decoded->scales)[i];
    sums[column] = multiply_add(part, scale, sums[column]);
  }
}

// The hardware's prefetcher does not follow a panel's short planes, so a sweep asks for what the `next` one reads.
INLINE float8 sweep_panel(const StagedRow* row, Operand b, ConstBytes panel, ConstBytes next, long packs) {
  float8 sums[PANEL_VECTORS] = {0}, offsets = 0;
  for (long first = 0; first < packs; first += DECODED_PACKS) {
    DecodedPack decoded[DECODED_PACKS];
    const long end = min(first + DECODED_PACKS, packs);
    offsets += decode_packs(decoded, row, b, panel, first, end);
    NO_UNROLL
    for (long pack = first; pack < end; ++pack) {
#ifdef CACHE_LINE
      prefetch_pack((Column){next, 0}, b.tensor.depth, b.first_k / PACK + pack);
      prefetch_line(next + panel_places(b, pack).low + CACHE_LINE);
#endif
      if (IN_WORDS) multiply_words(sums, decoded + pack - first, row, b, panel, pack);
      if (!IN_WORDS) multiply_halves(sums, decoded + pack - first, row, pack);
    }
  }
  // Each level of this tree adds neighbouring lanes, until a column has one.
  UNROLL
  for (int i = 0; i < PANEL_VECTORS - 1; ++i) {
    const float16 both = (float16)(sums[2 * i % PANEL_VECTORS], sums[(2 * i + 1) % PANEL_VECTORS]);
    sums[i] = both.even + both.odd;
  }
  return sums[PANEL_VECTORS - 2] + offsets;
}

// The second half of paired columns may start within a panel.
INLINE void sweep_block(local TileMemory* memory, Operand a, Operand b, int first_pack, int packs) {
  enum { half_lines = B_PAIRED ? TILE_N / 2 : TILE_N };
  ConstBytes next_tile = nearest_column(b, 0).panel + half_lines / PANEL_COLUMNS * b.tensor.stride;
  for (int row = 0; row < a.end - a.first; ++row) {
    StagedRow staged;
    stage_row(&staged, row_start(a, row), first_pack * PACK_OCTETS, packs);
    for (int line = 0, count; line < TILE_N; line += count) {
      const Column column = nearest_column(b, line);
      count = min(PANEL_COLUMNS - (int)column.place, half_lines - line % half_lines);
      if (find_line(b, TRAITS_B, line).remaining <= 0) continue;
      ConstBytes next = line + count < TILE_N ? nearest_column(b, line + count).panel : next_tile;
      const VectorValues totals = {sweep_panel(&staged, b, column.panel, next, packs)};
      for (int i = 0; i < count; ++i) memory->of.sums[0][row][line + i] += totals.at[column.place + i];
    }
  }
}
