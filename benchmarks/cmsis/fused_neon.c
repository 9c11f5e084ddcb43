/* The reference model on CMSIS-DSP with NEON: arm_rfft_q15 between unrolled vector loops, at a fixed scale for a 12-bit ADC.
 * The benchmark writes weights.h from the model that it also generates firmware for. */
#include <arm_neon.h>

#include "arm_neon_tables.h"
#include "dsp/transform_functions.h"

#include "psd.h"
#include "weights.h"

/* A constant instance, which avoids the cost of arm_rfft_init_q15(). */
static const arm_rfft_instance_q15 rfft = {
    256, 128, arm_neon_rfft_factors_256_q15, arm_neon_rfft_twiddles_256_q15, arm_neon_rfft_super_twiddles_neon_256_q15,
};

static inline int64_t add_lanes(int64x2_t pair) { return vgetq_lane_s64(pair, 0) + vgetq_lane_s64(pair, 1); }

void psd_classify(const psd_sample_t record[PSD_RECORD_LENGTH], psd_result_t *result)
{
    q15_t pulse[256] __ALIGNED(16), bins[264] __ALIGNED(16), fft_buffer[512] __ALIGNED(16);

    /* Three bits of headroom: the samples and their mean are multiplied by 8. */
    const int16x8_t pair_sums = vaddq_s16(vld1q_s16(record), vld1q_s16(record + 8));
    const int16x8_t levels = vdupq_n_s16((int16_t)(add_lanes(vpaddlq_s32(vpaddlq_s16(pair_sums))) >> 1));
    int32x4_t charges = vdupq_n_s32(0);
#pragma GCC unroll 32
    for (int i = 0; i < 256; i += 8) {
        const int16x8_t vector = vmlsq_n_s16(levels, vld1q_s16(record + i), 8);
        charges = vpadalq_s16(charges, vector);
        vst1q_s16(pulse + i, vector);
    }
    const int32_t charge = (int32_t)add_lanes(vpaddlq_s32(charges));

    arm_rfft_q15(&rfft, pulse, bins, fft_buffer, 0);

    /* The transform divides by 256, so 32 bits hold each lane's sum. */
    int32x4_t sums = vdupq_n_s32(0);
#pragma GCC unroll 16
    for (int k = 0; k < 128; k += 8) {
        const int16x8x2_t components = vld2q_s16(bins + 2 * k);
        const int16x8_t features = vaddq_s16(vabsq_s16(components.val[0]), vabsq_s16(components.val[1])), factors = vld1q_s16(weights + k);
        sums = vmlal_s16(vmlal_s16(sums, vget_low_s16(features), vget_low_s16(factors)), vget_high_s16(features), vget_high_s16(factors));
    }

    /* Only the sign matters, so this version omits the division by the charge. */
    const int64_t sum = (add_lanes(vpaddlq_s32(sums)) + weights[128] * __builtin_abs(bins[256])) * 256 + (int64_t)BIAS * charge;
    result->score = (int32_t)(sum >> 16);
    result->charge = charge >> 3;
    result->label = sum > 0;
    result->reason = 0;
}

void psd_classify_batch(const psd_sample_t *records, size_t count, psd_result_t *results)
{
    for (size_t i = 0; i < count; i++) psd_classify(records + i * PSD_RECORD_LENGTH, results + i);
}

const char *psd_model_hash(void) { return PSD_MODEL_HASH; }
