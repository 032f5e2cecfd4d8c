// What every kernel file builds on.
//
// Needs VECTOR_SIZE: the number of neighbouring values that a work-item handles as one vector (2, 4, 8 or 16); and
// HAS_FMA, which the runtime defines.

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA(unroll count)

#define PASTE_TOKENS(a, b) a##b
#define PASTE(a, b) PASTE_TOKENS(a, b)
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define ROUND_UP(a, b) (CEIL_DIV(a, b) * (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

// a * b + c. Where the hardware does not fuse the two, `fma` is emulated, and `mad` may be as rough as it likes.
#if HAS_FMA
#define multiply_add(a, b, c) fma(a, b, c)
#else
#define multiply_add(a, b, c) ((a) * (b) + (c))
#endif

// Storage types, numbered as the host's DataType.
#define F32 0
#define F16 1
#define BF16 2
#define SIZE_OF(type) ((type) == F32 ? 4 : 2)

// Operands move in chunks of 16 bytes.
#define OPERAND_SIZE SIZE_OF(OPERAND_TYPE)
#define CHUNK (16 / OPERAND_SIZE)

typedef PASTE(float, VECTOR_SIZE) Vector;

// A vector in a 16-bit type, two values to a word.
#if VECTOR_SIZE == 2
#define VECTOR_WORDS uint
#elif VECTOR_SIZE == 4
#define VECTOR_WORDS uint2
#elif VECTOR_SIZE == 8
#define VECTOR_WORDS uint4
#else
#define VECTOR_WORDS uint8
#endif
typedef VECTOR_WORDS VectorWords;

// Indexed access to a vector. With constant indices it costs nothing.
typedef union {
  Vector vector;
  float at[VECTOR_SIZE];
} VectorValues;

// One of `count` vectors in registers, for a loop that a back end's compiler may leave rolled.
#ifndef VECTOR_AT
#define VECTOR_AT(vectors, count, index) (vectors)[index]
#endif

// Which of a launch's tiles a work-group takes.
#ifndef WORK_GROUP_NUMBER
#define WORK_GROUP_NUMBER get_group_id(0)
#endif

// The mask shows the compiler that it is not negative, which makes dividing it a shift.
INLINE int item_id(void) { return (int)get_local_id(0) & 0xFFFF; }
