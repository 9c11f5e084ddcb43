"""Yosys's simulation models of the 7-series cells, completed with block RAMs, of which Yosys has only the ports.

The two block RAM models cover what Yosys infers from memories with one clock. Any other use stops the simulation.
"""

import re
import shutil
from pathlib import Path

_BLOCK_RAM_TEMPLATE = """
module RAMB{kilobits}E1 #(
  parameter {contents},
  parameter RAM_MODE = "TDP", WRITE_MODE_A = "WRITE_FIRST", WRITE_MODE_B = "WRITE_FIRST",
  parameter RAM_EXTENSION_A = "NONE", RAM_EXTENSION_B = "NONE", DOA_REG = 0, DOB_REG = 0,
  parameter READ_WIDTH_A = 0, READ_WIDTH_B = 0, WRITE_WIDTH_A = 0, WRITE_WIDTH_B = 0,
  parameter INIT_A = 0, INIT_B = 0, SRVAL_A = 0, SRVAL_B = 0, BYTES = {kilobits} / 9, BITS = 8 * BYTES
) (
  input CLKARDCLK, CLKBWRCLK, ENARDEN, ENBWREN, RSTRAMARSTRAM, RSTRAMB,
  input REGCEAREGCE, REGCEB, RSTREGARSTREG, RSTREGB,
  input [11 + BYTES:0] ADDRARDADDR, ADDRBWRADDR,
  input [BITS - 1:0] DIADI, DIBDI,
  input [BYTES - 1:0] DIPADIP, DIPBDIP, WEA,
  input [2 * BYTES - 1:0] WEBWE,
  output reg [BITS - 1:0] DOADO, DOBDO,
  output reg [BYTES - 1:0] DOPADOP, DOPBDOP
);
  reg [1024 * BITS - 1:0] data = {{{data}}};
  reg [1024 * BYTES - 1:0] parity = {{{parity}}};
  reg [2 * BITS - 1:0] word;
  reg [2 * BYTES - 1:0] word_parity;
  localparam IS_WIDE_READ = READ_WIDTH_A > 9 * BYTES, IS_WIDE_WRITE = WRITE_WIDTH_B > 9 * BYTES;
  // Only READ_FIRST defines the result of reading a word while it is written.
  localparam IS_COLLISION_UNDEFINED =
      WRITE_WIDTH_A && WRITE_MODE_A != "READ_FIRST" || WRITE_WIDTH_B && WRITE_MODE_B != "READ_FIRST";

  function integer get_bit_offset(input integer address, width);
    get_bit_offset = address % (1024 * BITS) & -(width - width / 9);
  endfunction

  task read_word(input integer address, width);
    word = data[get_bit_offset(address, width) +: 2 * BITS];
    word_parity = parity[get_bit_offset(address, width) / 8 +: 2 * BYTES];
    if (IS_COLLISION_UNDEFINED && (ENARDEN && WEA || ENBWREN && WEBWE) &&
        get_bit_offset(ADDRARDADDR, width) == get_bit_offset(ADDRBWRADDR, width))
      {{word_parity, word}} = 'x;
  endtask

  task write_word(input integer address, width, input [2 * BYTES - 1:0] enables, parities,
                  input [2 * BITS - 1:0] value);
    for (integer index = 0; index < width - width / 9; index++)
      if (enables[index / 8]) begin
        data[get_bit_offset(address, width) + index] = value[index];
        if (width > 8) parity[(get_bit_offset(address, width) + index) / 8] = parities[index / 8];
      end
  endtask

  initial begin
    {{DOPADOP, DOADO}} = INIT_A;
    {{DOPBDOP, DOBDO}} = INIT_B;
    if (DOA_REG || DOB_REG || RAM_EXTENSION_A != "NONE" || IS_COLLISION_UNDEFINED && RAM_MODE == "TDP" &&
        (READ_WIDTH_A && WRITE_WIDTH_A || READ_WIDTH_B && WRITE_WIDTH_B)) $fatal(1, "unsupported block RAM mode");
  end

  always @(posedge CLKARDCLK) begin
    if (ENARDEN && READ_WIDTH_A) begin
      read_word(ADDRARDADDR, READ_WIDTH_A);
      {{DOPADOP, DOADO}} <= RSTRAMARSTRAM ? SRVAL_A : {{word_parity[BYTES - 1:0], word[BITS - 1:0]}};
      if (IS_WIDE_READ)
        {{DOPBDOP, DOBDO}} <= RSTRAMARSTRAM ? SRVAL_B : {{word_parity[BYTES +: BYTES], word[BITS +: BITS]}};
    end
    if (ENBWREN && READ_WIDTH_B && RAM_MODE == "TDP") begin
      read_word(ADDRBWRADDR, READ_WIDTH_B);
      {{DOPBDOP, DOBDO}} <= RSTRAMB ? SRVAL_B : {{word_parity[BYTES - 1:0], word[BITS - 1:0]}};
    end
    if (ENARDEN && WEA && RAM_MODE == "TDP") write_word(ADDRARDADDR, WRITE_WIDTH_A, WEA, DIPADIP, DIADI);
    if (ENBWREN && WEBWE && IS_WIDE_WRITE)
      write_word(ADDRBWRADDR, WRITE_WIDTH_B, WEBWE, {{DIPBDIP, DIPADIP}}, {{DIBDI, DIADI}});
    if (ENBWREN && WEBWE && !IS_WIDE_WRITE)
      write_word(ADDRBWRADDR, WRITE_WIDTH_B, WEBWE, DIPBDIP, DIBDI);
  end
endmodule
"""


def write_cell_models(build_directory: Path) -> Path:
    """Write all cell models to one file in `build_directory`, for Icarus with -g2012, and return its path."""
    library_path = Path(shutil.which("yosys") or "").resolve().parents[1] / "share/yosys/xilinx/cells_sim.v"
    other_models = re.sub(
        r"^module RAMB(18|36)E1\b.*?^endmodule", "", library_path.read_text(), flags=re.DOTALL | re.MULTILINE
    )
    (path := build_directory / "cells.v").write_text(other_models + _render_block_ram(18) + _render_block_ram(36))
    return path


def _render_block_ram(kilobits: int) -> str:
    # A parameter holds 256 bits, and each byte has a parity bit.
    data, parity = (
        [f"{prefix}_{row:02X}" for row in reversed(range(kilobits // 9 * rows))]
        for prefix, rows in (("INIT", 32), ("INITP", 4))
    )
    contents = "[255:0] " + ", ".join(f"{name} = 0" for name in data + parity)
    return _BLOCK_RAM_TEMPLATE.format(
        kilobits=kilobits, contents=contents, data=", ".join(data), parity=", ".join(parity)
    )
