// What every kernel file builds on.
//
// Needs VECTOR_SIZE: the number of neighbouring values that a work-item handles as one vector (2, 4, 8 or 16).

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

#define PASTE_TOKENS(a, b) a##b
#define PASTE(a, b) PASTE_TOKENS(a, b)
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define ROUND_UP(a, b) (CEIL_DIV(a, b) * (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

// Storage types, numbered as the host's DataType.
#define F32 0
#define F16 1
#define BF16 2
#define SIZE_OF(type) ((type) == F32 ? 4 : 2)

// Operands move in chunks of 16 bytes.
#define OPERAND_SIZE SIZE_OF(OPERAND_TYPE)
#define CHUNK (16 / OPERAND_SIZE)

typedef PASTE(float, VECTOR_SIZE) Vector;

// A run in a 16-bit type, two values to a word.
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

// Indexed access to a run. With constant indices it costs nothing.
typedef union {
  Vector run;
  float at[VECTOR_SIZE];
} VectorValues;

// One of `count` runs in registers, for a loop that a back end's compiler may leave rolled.
#ifndef VECTOR_AT
#define VECTOR_AT(runs, count, index) (runs)[index]
#endif

// Which of a launch's tiles a work-group takes.
#ifndef WORK_GROUP_NUMBER
#define WORK_GROUP_NUMBER get_group_id(0)
#endif

// The mask shows the compiler that it is not negative, which makes dividing it a shift.
INLINE int item_id(void) { return (int)get_local_id(0) & 0xFFFF; }
