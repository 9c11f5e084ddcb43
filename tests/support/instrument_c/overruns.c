/* Overruns for the Linux port, through the linker's --wrap. Of every 16 blocks, block 5 is skipped, and block 11 is
 * overwritten while it is in use. The first gap is also 2^33 samples longer. */
#include "instrument/psd_port.h"

void __real_psd_port_start_adc(void);
void __real_psd_port_read_adc(psd_adc_block_t *block);

static unsigned block_count;

void __wrap_psd_port_start_adc(void)
{
    block_count = 0;
    __real_psd_port_start_adc();
}

void __wrap_psd_port_read_adc(psd_adc_block_t *block)
{
    __real_psd_port_read_adc(block);
    if (block->count != 0 && block_count++ % 16 == 5) {
        block->lost_count = block->count + (block_count == 6 ? UINT64_C(1) << 33 : 0);
        block->count = 0;
    }
}

int __wrap_psd_port_is_adc_block_intact(void) { return block_count % 16 != 12; }
