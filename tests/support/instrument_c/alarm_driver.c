/* Passes counts through the generated alarm. */
#include <stddef.h>

#include "instrument/psd_alarm.h"

static psd_alarm_t alarm;

int start_alarm(const psd_wire_alarm_settings_t *settings, uint64_t sample_rate_hz)
{
    psd_alarm_init(&alarm, settings, sample_rate_hz);
    return psd_alarm_check_settings(settings, 2);
}

/* Writes the alarm's state after each interval. */
void run_alarm(const int64_t *signal_counts, const int64_t *gamma_counts, const double *live_fractions, uint8_t *states, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        psd_alarm_update(&alarm, signal_counts[i], gamma_counts[i], live_fractions[i] * alarm.interval_length);
        states[i] = psd_alarm_get_state(&alarm);
    }
}
