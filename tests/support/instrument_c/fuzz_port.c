/* A port for libFuzzer. An input is a list of steps, each an operation byte, a 16-bit length, and that many bytes.
 * Most operations add the framing and the checksums, so that mutations reach the handlers.
 * It aborts if a response is damaged, or if the instrument no longer answers at the end. */
#include <stdlib.h>
#include <string.h>

#include "instrument/psd_framing.h"
#include "instrument/psd_port.h"
#include "instrument/psd_protocol.h"

enum { LINE_BYTES, PAYLOAD, REQUEST, ADC_BLOCK, CLASSIFY, UPLOAD, OPERATION_COUNT };
#define MAX_STEP_LENGTH 4096u
#define MAX_SERVER_STEPS 100000

static const uint8_t *input;
static size_t input_length;
static psd_adc_block_t next_block;
static int is_block_intact;
static uint64_t sequence;
static psd_decoder_t decoder;
static uint8_t response[2u * PSD_MAX_DATA_LENGTH];
static size_t response_count, write_count;

void psd_port_start_adc(void) {}
void psd_port_stop_adc(void) {}
int psd_port_is_adc_block_intact(void) { return is_block_intact; }
void psd_port_set_alarm(int is_active) { (void)is_active; }
uint32_t psd_port_get_cycles(void) { return 0; }

void psd_port_read_adc(psd_adc_block_t *block)
{
    *block = next_block;
    memset(&next_block, 0, sizeof next_block);
}

size_t psd_port_read_bytes(uint8_t *bytes, size_t capacity)
{
    const size_t count = input_length < capacity ? input_length : capacity;
    if (count) {
        memcpy(bytes, input, count);
        input += count;
        input_length -= count;
    }
    return count;
}

size_t psd_port_write_bytes(const uint8_t *bytes, size_t count)
{
    const size_t accepted_count = (++write_count % 2 && count > 7) ? 7 : count;
    for (size_t i = 0; i < accepted_count; i++) {
        uint32_t length;
        const psd_frame_state_t state = psd_decode_byte(&decoder, bytes[i], response, sizeof response, &length);
        if (state == PSD_FRAME_DAMAGED) {
            abort();
        }
        response_count += state == PSD_FRAME_VALID;
    }
    return accepted_count;
}

static void send_bytes(const uint8_t *bytes, size_t count)
{
    input = bytes;
    input_length = count;
    for (int step = 0; psd_instrument_acquire() | psd_instrument_serve(); step++) {
        if (step == MAX_SERVER_STEPS) {
            abort();
        }
    }
}

static void send_frame(const void *head, size_t head_length, const void *body, size_t body_length)
{
    static uint8_t frame[PSD_MAX_FRAME_LENGTH(MAX_STEP_LENGTH + 64u)];
    psd_encoder_t encoder;
    psd_start_frame(&encoder, frame);
    psd_append_to_frame(&encoder, head, head_length);
    psd_append_to_frame(&encoder, body, body_length);
    psd_finish_frame(&encoder);
    send_bytes(frame, encoder.length);
}

static void send_request(uint8_t code, const void *body, size_t length)
{
    sequence++;
    const psd_wire_header_t header = {PSD_PROTOCOL_VERSION, code, 0, 0, (uint32_t)sequence, sequence};
    send_frame(&header, sizeof header, body, length);
}

static uint32_t compute_crc(const uint8_t *bytes, size_t length) { return ~psd_update_crc(PSD_CRC_INITIAL, bytes, length); }

/* Returns the CRC of what it wrote. */
static uint32_t write_buffer(const uint8_t *bytes, size_t length)
{
    for (uint32_t offset = 0; offset < length; offset += PSD_MAX_DATA_LENGTH) {
        const size_t count = length - offset < PSD_MAX_DATA_LENGTH ? length - offset : PSD_MAX_DATA_LENGTH;
        uint8_t body[4u + PSD_MAX_DATA_LENGTH];
        memcpy(body, &offset, 4);
        memcpy(body + 4, bytes + offset, count);
        send_request(PSD_COMMAND_WRITE_BUFFER, body, 4 + count);
    }
    return compute_crc(bytes, length);
}

/* `bytes` has exactly `length` bytes on the heap, so that the sanitizer detects a read past its end. */
static void run_step(uint8_t operation, uint8_t *bytes, size_t length)
{
    const unsigned flags = operation / OPERATION_COUNT;
    switch (operation % OPERATION_COUNT) {
    case LINE_BYTES:
        send_bytes(bytes, length);
        break;
    case PAYLOAD:
        send_frame(bytes, length, bytes, 0);
        break;
    case REQUEST:
        if (length) {
            send_request(bytes[0], bytes + 1, length - 1);
        }
        break;
    case ADC_BLOCK:
        next_block.words = (const uint16_t *)bytes;
        next_block.count = length / 2 < PSD_ADC_BLOCK_LENGTH ? length / 2 : PSD_ADC_BLOCK_LENGTH;
        next_block.lost_count = flags == 1 ? 5 : flags == 2 ? UINT64_C(1) << 33 : 0;
        next_block.is_last = flags == 3;
        is_block_intact = flags != 4;
        psd_instrument_acquire();
        memset(&next_block, 0, sizeof next_block);
        break;
    case CLASSIFY: {
        const psd_wire_buffer_content_t content = {length, write_buffer(bytes, length)};
        send_request(PSD_COMMAND_CLASSIFY, &content, sizeof content);
        break;
    }
    default:
        if (length >= PSD_PARAMETER_BYTES) {
            const uint32_t block_crc = compute_crc(bytes, PSD_PARAMETER_BYTES - 4);
            memcpy(bytes + PSD_PARAMETER_BYTES - 4, &block_crc, 4);
            const psd_wire_upload_t upload = {length, write_buffer(bytes, length), length - PSD_PARAMETER_BYTES, flags, flags};
            send_request(PSD_COMMAND_LOAD_PARAMETERS, &upload, sizeof upload);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sequence = 0;
    write_count = 0;
    psd_instrument_init(1);
    while (size >= 3) {
        size_t length = (data[1] + 256u * data[2]) % MAX_STEP_LENGTH;
        length = length < size - 3 ? length : size - 3;
        uint8_t *const bytes = memcpy(malloc(length), data + 3, length);
        run_step(data[0], bytes, length);
        free(bytes);
        data += 3 + length;
        size -= 3 + length;
    }
    /* The input may have used the session of one of these requests, but not of both. */
    response_count = 0;
    send_request(PSD_COMMAND_IDENTIFY, "", 0);
    send_request(PSD_COMMAND_IDENTIFY, "", 0);
    if (response_count == 0 || response[1] != (PSD_COMMAND_IDENTIFY | PSD_RESPONSE_FLAG)) {
        abort();
    }
    return 0;
}
