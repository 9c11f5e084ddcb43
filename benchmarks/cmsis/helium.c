/* The reference model as calls of CMSIS-DSP's Helium code, at a fixed scale for a 12-bit ADC.
 * The benchmark writes weights.h from the model that it also generates firmware for. */
#include "arm_common_tables.h"
#include "arm_mve_tables.h"
#include "dsp/basic_math_functions.h"
#include "dsp/statistics_functions.h"
#include "dsp/transform_functions.h"

#include "psd.h"
#include "weights.h"

/* A constant instance, which avoids the cost of arm_rfft_init_q15(). */
static const arm_rfft_instance_q15 rfft = {
    256, 0, 1, 32, realCoefAQ15, realCoefBQ15,
    {
        128, twiddleCoef_128_q15, armBitRevIndexTable_fixed_128, ARMBITREVINDEXTABLE_FIXED_128_TABLE_LENGTH,
        rearranged_twiddle_tab_stride1_arr_64_q15, rearranged_twiddle_tab_stride2_arr_64_q15,
        rearranged_twiddle_tab_stride3_arr_64_q15,
        rearranged_twiddle_stride1_64_q15, rearranged_twiddle_stride2_64_q15, rearranged_twiddle_stride3_64_q15,
    },
};

void psd_classify(const psd_sample_t record[PSD_RECORD_LENGTH], psd_result_t *result)
{
    q15_t pulse[256] __ALIGNED(8), bins[512] __ALIGNED(8), level;
    q63_t sum;

    /* Three bits of headroom: the samples are multiplied by 8. The pulse stays negative, which does not affect the magnitudes. */
    arm_shift_q15(record, 3, pulse, 256);
    arm_mean_q15(pulse, 16, &level);
    arm_offset_q15(pulse, -level, pulse, 256);
    arm_rfft_q15(&rfft, pulse, bins);

    /* The transform divides by 256. Each weight is repeated, for |Re| and for |Im|. */
    const int32_t charge = -256 * bins[0];
    arm_abs_q15(bins, bins, 258);
    arm_dot_prod_q15(bins, (const q15_t *)weights, 258, &sum);

    /* Only the sign matters, so this version omits the division by the charge. */
    sum = sum * 256 + (int64_t)BIAS * charge;
    result->score = (int32_t)(sum >> 16);
    result->charge = charge >> 3;
    result->label = sum > 0;
    result->reason = 0;
}

const char *psd_model_hash(void) { return PSD_MODEL_HASH; }
