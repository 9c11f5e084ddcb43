/* The reference model on CMSIS-DSP: arm_rfft_q31 between unrolled loops, at a fixed scale for a 12-bit ADC.
 * It needs no saturation, which suits a core that has a long multiplication but no packed instructions. */
#include "arm_const_structs.h"
#include "dsp/transform_functions.h"

#include "psd.h"
#include "weights.h"

static const arm_rfft_instance_q31 rfft = {256, 0, 1, 32, realCoefAQ31, realCoefBQ31, &arm_cfft_sR_q31_len128};

void psd_classify(const psd_sample_t record[PSD_RECORD_LENGTH], psd_result_t *result)
{
    q31_t pulse[256], bins[512];
    int32_t level = 0, sum = 0;

#pragma GCC unroll 16
    for (int i = 0; i < 16; i++) level += (uint16_t)record[i];

    /* The samples and their mean are multiplied by 16, so that a 32-bit sum suffices. */
#pragma GCC unroll 16
    for (int i = 0; i < 256; i++) pulse[i] = level - ((uint16_t)record[i] << 4);

    arm_rfft_q31(&rfft, pulse, bins);

#pragma GCC unroll 129
    for (int k = 0; k <= 128; k++) sum += (int16_t)weights[k] * (__builtin_abs(bins[2 * k]) + __builtin_abs(bins[2 * k + 1]));

    /* Bin 0 is the charge. Only the sign matters, so this version omits the division by the charge. */
    result->score = sum + BIAS * bins[0];
    result->charge = bins[0] * 16;
    result->label = result->score > 0;
    result->reason = 0;
}

const char *psd_model_hash(void) { return PSD_MODEL_HASH; }
