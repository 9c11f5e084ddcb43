-- Lets a program drive psd_core through standard input and output, much faster than cocotb.
-- Every command is a line, and its response ends with a line that starts with "=". Words are hexadecimal.
--
--   X                  reset
--   W address data     write a register
--   R address          read a register
--   S cycle_count max_results beat_count
--                      run the streams: offer the beats of the next `beat_count` lines ("data last"), and accept up to
--                      `max_results` results. Prints each result as "data last", and then the number of accepted beats.

library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;
use std.textio.all;

entity core_bridge is
  generic (address_bits, data_bits : positive);
end entity;

architecture simulation of core_bridge is
  signal aclk, aresetn, s_valid, s_ready, s_last, m_valid, m_ready, m_last : std_logic := '0';
  signal awvalid, awready, wvalid, wready, bvalid, arvalid, arready, rvalid : std_logic := '0';
  signal s_data : std_logic_vector(data_bits - 1 downto 0) := (others => '0');
  signal m_data : std_logic_vector(127 downto 0);
  signal m_keep : std_logic_vector(15 downto 0);
  signal address, wdata, rdata : std_logic_vector(31 downto 0) := (others => '0');
  signal bresp, rresp : std_logic_vector(1 downto 0);
begin
  core : entity work.psd_core
    port map (
      aclk => aclk, aresetn => aresetn,
      s_axis_tdata => s_data, s_axis_tvalid => s_valid, s_axis_tready => s_ready, s_axis_tlast => s_last,
      m_axis_tdata => m_data, m_axis_tkeep => m_keep, m_axis_tvalid => m_valid, m_axis_tready => m_ready,
      m_axis_tlast => m_last,
      s_axi_awaddr => address(address_bits - 1 downto 0), s_axi_awvalid => awvalid, s_axi_awready => awready,
      s_axi_wdata => wdata, s_axi_wstrb => "1111", s_axi_wvalid => wvalid, s_axi_wready => wready,
      s_axi_bresp => bresp, s_axi_bvalid => bvalid, s_axi_bready => '1',
      s_axi_araddr => address(address_bits - 1 downto 0), s_axi_arvalid => arvalid, s_axi_arready => arready,
      s_axi_rdata => rdata, s_axi_rresp => rresp, s_axi_rvalid => rvalid, s_axi_rready => '1');

  process
    type beats_t is array (0 to 4095) of std_logic_vector(data_bits downto 0);
    variable beats : beats_t;
    variable request, response : line;
    variable command : character;
    variable word : std_logic_vector(31 downto 0);
    variable cycle_count, max_results, beat_count, accepted_count : natural;

    -- Returns at a rising edge, when the core's outputs are still those that the edge samples.
    procedure run_cycle is
    begin
      wait for 4 ns;
      aclk <= '0';
      wait for 4 ns;
      aclk <= '1';
      wait on aclk;
    end procedure;
  begin
    while not endfile(input) loop
      readline(input, request);
      read(request, command);
      case command is
        when 'X' =>
          aresetn <= '0';
          for cycle in 1 to 16 loop run_cycle; end loop;
          aresetn <= '1';
          run_cycle;
          write(response, string'("= 0"));
        when 'W' | 'R' =>
          hread(request, word);
          address <= word;
          if command = 'W' then
            hread(request, word);
            wdata <= word;
            awvalid <= '1';
            wvalid <= '1';
          else
            arvalid <= '1';
          end if;
          for cycle in 1 to 1000 loop
            run_cycle;
            if awready then awvalid <= '0'; end if;
            if wready then wvalid <= '0'; end if;
            if arready then arvalid <= '0'; end if;
            exit when bvalid or rvalid;
          end loop;
          assert (bvalid = '1' and bresp = "00") or (rvalid = '1' and rresp = "00") severity failure;
          write(response, "= " & to_hstring(rdata and rvalid));
          -- A processor's next access is many cycles later.
          for cycle in 1 to 8 loop run_cycle; end loop;
        when others =>
          read(request, cycle_count);
          read(request, max_results);
          read(request, beat_count);
          for index in 0 to beat_count - 1 loop
            readline(input, request);
            hread(request, beats(index)(s_data'range));
            read(request, beats(index)(data_bits));
          end loop;
          accepted_count := 0;
          for cycle in 1 to cycle_count loop
            s_valid <= '1' when accepted_count < beat_count else '0';
            if accepted_count < beat_count then
              s_data <= beats(accepted_count)(s_data'range);
              s_last <= beats(accepted_count)(data_bits);
            end if;
            m_ready <= '1' when max_results > 0 else '0';
            run_cycle;
            if s_valid and s_ready then accepted_count := accepted_count + 1; end if;
            if m_valid and m_ready then
              assert and m_keep report "m_axis_tkeep is " & to_hstring(m_keep) & "; expected FFFF" severity failure;
              write(response, to_hstring(m_data) & " " & to_string(m_last));
              writeline(output, response);
              max_results := max_results - 1;
            end if;
          end loop;
          s_valid <= '0';
          m_ready <= '0';
          write(response, "= " & to_hstring(to_unsigned(accepted_count, 32)));
      end case;
      writeline(output, response);
      flush(output);
    end loop;
    wait;
  end process;
end architecture;
