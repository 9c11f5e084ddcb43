/* Replaces psd_bus.c: sends each register access to the simulator that listens on the Unix socket `device`. */
#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "psd_station.h"

static int descriptor;
static FILE *responses;
static unsigned base_address;

static uint32_t read_response(void)
{
    char line[16], *end = line;
    const unsigned long value = fgets(line, sizeof line, responses) ? strtoul(line, &end, 16) : 0;
    if (end != line + 8) {
        fputs("error: the simulator has ended, or the value read has undefined bits\n", stderr);
        exit(1);
    }
    return (uint32_t)value;
}

int psd_bus_open(const char *device, uint64_t address, unsigned input_index)
{
    struct sockaddr_un socket_address = {.sun_family = AF_UNIX};
    snprintf(socket_address.sun_path, sizeof socket_address.sun_path, "%s", device);
    base_address = (unsigned)address + input_index * PSD_STATION_INPUT_BYTES;
    descriptor = socket(AF_UNIX, SOCK_STREAM, 0);
    responses = fdopen(descriptor, "r");
    return connect(descriptor, (struct sockaddr *)&socket_address, sizeof socket_address) != 0;
}

uint32_t psd_bus_read(uint32_t offset)
{
    dprintf(descriptor, "R %08X\n", base_address + offset);
    return read_response();
}

void psd_bus_write(uint32_t offset, uint32_t value)
{
    dprintf(descriptor, "W %08X %08X\n", base_address + offset, value);
    (void)read_response();
}
