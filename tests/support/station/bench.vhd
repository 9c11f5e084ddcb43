-- Lets a program access psd_station through standard input and output, while the ADC's pins repeat the lines of a file.
-- Each command is a line, and so is its response. Numbers are hexadecimal words.
--
--   W address data     write a register
--   R address          read a register
--   C count            run `count` clocks, and return the number of clocks since the reset

library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;
use std.textio.all;

entity station_bench is
end entity;

architecture simulation of station_bench is
  signal aclk, aresetn, awvalid, awready, wready, bvalid, arvalid, arready, rvalid, dcs : std_logic := '0';
  signal adc_1, adc_2 : std_logic_vector(13 downto 0) := (others => '0');
  signal address, wdata, rdata : std_logic_vector(31 downto 0) := (others => '0');
begin
  station : entity work.psd_station_top
    port map (
      aclk => aclk, aresetn => aresetn, adc_1 => adc_1, adc_2 => adc_2, adc_dcs => dcs,
      s_axi_awaddr => address(12 downto 0), s_axi_awvalid => awvalid, s_axi_awready => awready,
      s_axi_wdata => wdata, s_axi_wstrb => "1111", s_axi_wvalid => awvalid, s_axi_wready => wready,
      s_axi_bresp => open, s_axi_bvalid => bvalid, s_axi_bready => '1',
      s_axi_araddr => address(12 downto 0), s_axi_arvalid => arvalid, s_axi_arready => arready,
      s_axi_rdata => rdata, s_axi_rresp => open, s_axi_rvalid => rvalid, s_axi_rready => '1');

  process
    file pin_file : text open read_mode is "pins.txt";
    variable request, response, pin_line : line;
    variable command : character;
    variable word : std_logic_vector(31 downto 0);
    variable pins, clock_count : natural := 0;

    -- Returns at a rising edge, when the station's outputs are still those that the edge samples.
    procedure run_clock is
    begin
      wait for 4 ns;
      aclk <= '0';
      if aresetn then
        clock_count := clock_count + 1;
        if endfile(pin_file) then
          file_close(pin_file);
          file_open(pin_file, "pins.txt");
        end if;
        readline(pin_file, pin_line);
        read(pin_line, pins);
        adc_1 <= std_logic_vector(to_unsigned(pins, 14));
        read(pin_line, pins);
        adc_2 <= std_logic_vector(to_unsigned(pins, 14));
      end if;
      wait for 4 ns;
      aclk <= '1';
      wait on aclk;
    end procedure;
  begin
    for clock in 1 to 16 loop run_clock; end loop;
    assert dcs report "the duty-cycle stabiliser is off" severity failure;
    aresetn <= '1';
    while not endfile(input) loop
      readline(input, request);
      read(request, command);
      hread(request, word);
      if command = 'C' then
        for clock in 1 to to_integer(unsigned(word)) loop run_clock; end loop;
        word := std_logic_vector(to_unsigned(clock_count, 32));
      else
        address <= word;
        if command = 'W' then
          hread(request, word);
          wdata <= word;
          awvalid <= '1';
        else
          arvalid <= '1';
        end if;
        for clock in 1 to 100_000 loop
          run_clock;
          if awready and wready then awvalid <= '0'; end if;
          if arready then arvalid <= '0'; end if;
          exit when bvalid or rvalid;
        end loop;
        assert bvalid or rvalid report "the access has no response" severity failure;
        word := rdata and rvalid;
      end if;
      write(response, to_hstring(word));
      writeline(output, response);
      flush(output);
    end loop;
    wait;
  end process;
end architecture;
