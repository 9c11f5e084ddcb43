-- Drives psd_classifier from a script with one line per clock (reset, valid, then a code and an index for each lane), and logs each result with its clock.

library ieee;
  use ieee.std_logic_1164.all;
  use ieee.numeric_std.all;
  use std.textio.all;

entity classifier_bench is
  generic (
    LANE_COUNT : positive
  );
end entity classifier_bench;

architecture bench of classifier_bench is

  signal clk, reset, in_valid, out_valid : std_logic                      := '0';
  signal in_codes, in_indices            : integer_vector(0 to LANE_COUNT - 1) := (others => 0);
  signal out_score, out_charge           : signed(31 downto 0);
  signal out_label, out_reason           : unsigned(7 downto 0);

begin

  core : entity work.psd_classifier
    port map (
      clk        => clk,
      reset      => reset,
      in_valid   => in_valid,
      in_codes   => in_codes,
      in_indices => in_indices,
      out_valid  => out_valid,
      out_score  => out_score,
      out_charge => out_charge,
      out_label  => out_label,
      out_reason => out_reason
    );

  drive_inputs : process is
    file     script              : text open read_mode is "script.txt";
    variable command, result     : line;
    variable reset_value, valid_value, value : integer;
    variable clock               : natural := 0;
  begin
    while not endfile(script) loop
      readline(script, command);
      read(command, reset_value);
      read(command, valid_value);
      for lane in in_codes'range loop
        read(command, value);
        in_codes(lane) <= value;
        read(command, value);
        in_indices(lane) <= value;
      end loop;
      reset    <= '1' when reset_value = 1 else '0';
      in_valid <= '1' when valid_value = 1 else '0';
      clk      <= '0';
      wait for 4 ns;
      if out_valid /= '0' and clock > 0 then
        write(result, to_string(clock) & " " & to_hstring(out_reason & out_label & unsigned(out_charge) & unsigned(out_score)));
        writeline(output, result);
      end if;
      clk   <= '1';
      clock := clock + 1;
      wait for 4 ns;
    end loop;
    wait;
  end process drive_inputs;

end architecture bench;
