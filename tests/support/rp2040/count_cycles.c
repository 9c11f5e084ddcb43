/* Times one call for each chunk of the words in the flash, which follow their chunk count. See count_cycles.mjs. */
#include "psd.h"

#define BREAKPOINT(code) __asm__ volatile("bkpt " #code : : : "memory")

#ifdef PUSH_LENGTH
static psd_stream_t stream;
static psd_event_t events[PSD_MAX_EVENTS(PUSH_LENGTH)];
#define CHUNK_LENGTH PUSH_LENGTH
#define INITIALIZE() psd_stream_init(&stream)
#define PROCESS(words) psd_stream_push(&stream, words, PUSH_LENGTH, events, PSD_MAX_EVENTS(PUSH_LENGTH))
#else
static psd_result_t result;
#define CHUNK_LENGTH PSD_RECORD_LENGTH
#define INITIALIZE()
#define PROCESS(words) psd_classify(words, &result)
#endif

__attribute__((section(".entry"))) void run_chunks(void)
{
    static psd_sample_t chunk[CHUNK_LENGTH] __attribute__((aligned(4)));
    const volatile uint32_t *const flash = (const uint32_t *)0x10000000;
    const volatile psd_sample_t *next_word = (const volatile psd_sample_t *)&flash[1];
    INITIALIZE();
    for (uint32_t index = 0; index < flash[0]; index++) {
        for (int i = 0; i < CHUNK_LENGTH; i++) {
            chunk[i] = *next_word++;
        }
        BREAKPOINT(1);
        PROCESS(chunk);
        BREAKPOINT(2);
    }
    BREAKPOINT(0);
}
