// The counterpart of bench.vhd for Verilator, with the same commands.
#include <cstdio>
#include <vector>

#include "Vcore.h"

int main()
{
    std::vector<unsigned> pins;
    std::FILE *pin_file = std::fopen("pins.txt", "r");
    for (unsigned value; std::fscanf(pin_file, "%u", &value) == 1;) pins.push_back(value);

    Vcore station;
    std::size_t pin_index = 0;
    unsigned read_data = 0, clock_count = 0;
    // Returns whether the rising edge completes an access.
    auto run_clock = [&] {
        if (station.aresetn) {
            clock_count++;
            station.adc_1 = pins[pin_index];
            station.adc_2 = pins[pin_index + 1];
            pin_index = (pin_index + 2) % pins.size();
        }
        station.aclk = 0;
        station.eval();
        const bool is_write_accepted = station.s_axi_awready, is_read_accepted = station.s_axi_arready;
        const bool has_response = station.s_axi_bvalid || station.s_axi_rvalid;
        read_data = station.s_axi_rvalid ? station.s_axi_rdata : 0;
        station.aclk = 1;
        station.eval();
        if (is_write_accepted) station.s_axi_awvalid = station.s_axi_wvalid = 0;
        if (is_read_accepted) station.s_axi_arvalid = 0;
        return has_response;
    };

    station.aresetn = station.s_axi_awvalid = station.s_axi_wvalid = station.s_axi_arvalid = 0;
    station.s_axi_bready = station.s_axi_rready = 1;
    station.s_axi_wstrb = 15;
    for (int clock = 0; clock < 16; clock++) run_clock();
    station.aresetn = 1;

    char command;
    for (unsigned argument; std::scanf(" %c %x", &command, &argument) == 2;) {
        if (command == 'C') {
            while (argument--) run_clock();
            read_data = clock_count;
        } else {
            station.s_axi_awaddr = station.s_axi_araddr = argument;
            if (command == 'W' && std::scanf("%x", &station.s_axi_wdata) != 1) return 1;
            station.s_axi_awvalid = station.s_axi_wvalid = command == 'W';
            station.s_axi_arvalid = command == 'R';
            for (int clock = 0; !run_clock(); clock++)
                if (clock == 100000) return 1;
        }
        std::printf("%08X\n", read_data);
        std::fflush(stdout);
    }
}
