/* The reference model on CMSIS-DSP: arm_rfft_q15 between unrolled loops, packed if the core can,
 * at a fixed scale for a 12-bit ADC.
 * The benchmark writes weights.h from the model that it also generates firmware for. */
#include "arm_const_structs.h"
#include "dsp/transform_functions.h"

#include "psd.h"
#include "weights.h"

#define PACKED_ONES 0x00010001

/* A constant instance, which avoids the cost of arm_rfft_init_q15(). */
static const arm_rfft_instance_q15 rfft = {256, 0, 1, 32, realCoefAQ15, realCoefBQ15, &arm_cfft_sR_q15_len128};

void psd_classify(const psd_sample_t record[PSD_RECORD_LENGTH], psd_result_t *result)
{
    q15_t pulse[256] __ALIGNED(4), bins[512] __ALIGNED(4);
    int32_t level = 0, charge = 0;

#if defined(ARM_MATH_DSP)
#pragma GCC unroll 8
    for (int i = 0; i < 16; i += 2) level = __smlad(read_q15x2(record + i), PACKED_ONES, level);
    /* Three bits of headroom: the samples and their mean are multiplied by 8. */
    const int32_t levels = (level >> 1) * PACKED_ONES;

#pragma GCC unroll 32
    for (int i = 0; i < 256; i += 2) {
        const int32_t pair = __ssub16(levels, read_q15x2(record + i) << 3);
        charge = __smlad(pair, PACKED_ONES, charge);
        write_q15x2(pulse + i, pair);
    }

    arm_rfft_q15(&rfft, pulse, bins);

    /* Each weight is in both halfwords of its word, so one instruction weights |Re| + |Im|. */
    int64_t sum = 0;
#pragma GCC unroll 32
    for (int k = 0; k <= 128; k++) {
        const int32_t bin = read_q15x2(bins + 2 * k), negated = __ssub16(0, bin);
        sum = __smlald(__sel(negated, bin), weights[k], sum);
    }
#else
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++) level += (uint16_t)record[i];
    level >>= 1;

#pragma GCC unroll 16
    for (int i = 0; i < 256; i++) pulse[i] = (q15_t)(level - ((uint16_t)record[i] << 3));

    arm_rfft_q15(&rfft, pulse, bins);

    /* A 64-bit sum is slow here. At this fixed scale a 32-bit sum suffices, and bin 0 is the charge. */
    int32_t sum_32 = 0;
    charge = 256 * bins[0];
#pragma GCC unroll 129
    for (int k = 0; k <= 128; k++) sum_32 += (int16_t)weights[k] * (__builtin_abs(bins[2 * k]) + __builtin_abs(bins[2 * k + 1]));
    int64_t sum = sum_32;
#endif

    /* The transform divides by 256. Only the sign matters, so this version omits the division by the charge. */
    sum = sum * 256 + (int64_t)BIAS * charge;
    result->score = (int32_t)(sum >> 16);
    result->charge = charge >> 3;
    result->label = sum > 0;
    result->reason = 0;
}

const char *psd_model_hash(void) { return PSD_MODEL_HASH; }
