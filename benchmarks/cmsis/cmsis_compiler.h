/* The part of CMSIS-Core that CMSIS-DSP's FFT needs, over the compiler's own intrinsics.
 * Without it the library falls back to portable C and takes twice the instructions. */
#include <stdint.h>
#if defined(__arm__) || defined(__aarch64__)
#include <arm_acle.h>
#endif

#define __STATIC_FORCEINLINE static inline __attribute__((always_inline))
#define __STATIC_INLINE static inline
#define __ALIGNED(bytes) __attribute__((aligned(bytes)))
#define __WEAK __attribute__((weak))
#define __ASM __asm__

#define __CLZ(x) ((x) ? __builtin_clz(x) : 32)

#if defined(__ARM_FEATURE_SAT)
#define __SSAT __ssat
#else
__STATIC_FORCEINLINE int32_t __SSAT(int32_t value, int bits)
{
    const int32_t high = (1 << (bits - 1)) - 1;
    return value > high ? high : value < ~high ? ~high : value;
}
#endif

/* Without the DSP instructions the library has portable C for the rest. */
#if defined(__ARM_FEATURE_DSP)
#define __USAT __usat
#define __QADD __qadd
#define __QSUB __qsub
#define __QADD16 __qadd16
#define __QSUB16 __qsub16
#define __QASX __qasx
#define __QSAX __qsax
#define __SHADD16 __shadd16
#define __SHSUB16 __shsub16
#define __SHASX __shasx
#define __SHSAX __shsax
#define __SMLAD __smlad
#define __SMLADX __smladx
#define __SMLSDX __smlsdx
#define __SMLALD __smlald
#define __SMUAD __smuad
#define __SMUADX __smuadx
#define __SMUSD __smusd
#define __SMUSDX __smusdx

#define __PKHBT(low, high, shift) \
    __extension__({ \
        uint32_t packed; \
        __asm__("pkhbt %0, %1, %2, lsl %3" : "=r"(packed) : "r"(low), "r"(high), "I"(shift)); \
        packed; \
    })
#endif
