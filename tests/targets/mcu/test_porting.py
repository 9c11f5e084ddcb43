"""The STM32 port of the manual, against a stub of the HAL whose DMA writes behind a data cache."""

import re

import pulsesmith as ps
from tests.support.compilers import STRICT_FLAGS, run_command
from tests.support.paths import ROOT
from tests.support.requirements import require_tools

HAL_HEADER = """#include <stdint.h>
#define __DCACHE_PRESENT 1
typedef int ADC_HandleTypeDef, TIM_HandleTypeDef;
void HAL_ADC_Start_DMA(ADC_HandleTypeDef *adc, uint32_t *buffer, uint32_t length);
void SCB_InvalidateDCache_by_Addr(uint32_t *address, int32_t size);
#define __DMB() __sync_synchronize()
#define HAL_ADC_Stop_DMA(adc) (void)(adc)
#define HAL_TIM_Base_Start(timer) (void)(timer)
#define HAL_TIM_Base_Stop(timer) (void)(timer)
"""
# Each word is the index of its block. It reaches the port's buffer only when its cache line is invalidated.
PROGRAM = """#include <stdio.h>
#include <string.h>
#include "port.c"
ADC_HandleTypeDef hadc1;
TIM_HandleTypeDef htim2;
static uint16_t memory[65536], *cached_words;
static uint32_t buffer_length, word_count;

void HAL_ADC_Start_DMA(ADC_HandleTypeDef *adc, uint32_t *buffer, uint32_t length)
{
    (void)adc, cached_words = (uint16_t *)buffer, buffer_length = length;
}

void SCB_InvalidateDCache_by_Addr(uint32_t *address, int32_t size)
{
    memcpy(address, &memory[(uint16_t *)address - cached_words], (size_t)size);
}

static void fill_half(void)
{
    for (uint32_t i = 0; i < buffer_length / 2; i++, word_count++) {
        memory[word_count % buffer_length] = (uint16_t)(word_count / PSD_ADC_BLOCK_LENGTH);
    }
    (word_count % buffer_length ? HAL_ADC_ConvHalfCpltCallback : HAL_ADC_ConvCpltCallback)(&hadc1);
}

int main(int argument_count, char **arguments)
{
    psd_port_start_adc();
    for (const char *step = arguments[argument_count - 1]; *step; step++) {
        psd_adc_block_t block = {0};
        if (*step == 'f') fill_half();
        if (*step == 'r') psd_port_read_adc(&block);
        if (block.lost_count) printf("lost:%d ", (int)(block.lost_count / PSD_ADC_BLOCK_LENGTH));
        if (block.count) printf("%d ", block.words[block.count - 1]);
        if (*step == 'i') printf(psd_port_is_adc_block_intact() ? "intact " : "overwritten ");
    }
}
"""


def test_stm32_port_invalidates_cache_and_counts_overruns(stream_model, tmp_path):
    require_tools("cc")
    (source,) = re.findall(r"(?s)```c\n(.*?)```", (ROOT / "docs/porting.md").read_text())
    ps.generate(stream_model, "cortex-m4", tmp_path, board="mps2-an386")
    for name, text in {"port.c": source, "main.h": HAL_HEADER, "main.c": PROGRAM}.items():
        (tmp_path / name).write_text(text)
    run_command("cc", *STRICT_FLAGS, "-DPSD_ADC_BLOCK_LENGTH=512u", "main.c", "-o", "main", cwd=tmp_path)
    # The steps: f fills a half, r reads a block, and i checks that block.
    output = run_command(tmp_path / "main", "rf" + "rrrrri" + "frifi" + "frr")
    assert output.split() == [*"0123", "intact", "4", "intact", "overwritten", "lost:7", "12", "13"]
