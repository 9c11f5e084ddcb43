# The VHDL Style Guide's rules for the generated VHDL: vsg -c vsg.yaml -ap -f FILE...
# All of its rules apply, with the following exceptions.
rule:
  group:
    # Names and numbers come from the model, so columns cannot be aligned. Blank lines separate logical groups.
    alignment: {disable: true}
    blank_line: {disable: true}

  # Constants, generics and Vivado's attributes are in capitals.
  constant_004: {case: upper}
  generic_007: {case: upper}
  generic_map_002: {case: upper}
  attribute_declaration_501: {case: upper}
  attribute_specification_501: {case: upper}
  bit_string_literal_501: {disable: true}

  # Entities are instantiated directly, and have one architecture.
  instantiation_034: {method: entity}
  instantiation_036: {disable: true}

  # An FPGA gives registers their initial values, and a ranged integer needs one that is in range.
  port_012: {disable: true}
  signal_007: {disable: true}
  variable_007: {disable: true}

  # Short statements and declarations stay on one line.
  assert_003: {disable: true}
  assert_005: {disable: true}
  report_statement_002: {disable: true}
  conditional_waveforms_001: {disable: true}
  constant_016: {disable: true}
  function_019: {disable: true}
  procedure_013: {disable: true}
  signal_015: {disable: true}
  variable_015: {disable: true}
  if_002: {disable: true}
  port_007: {spaces_after: 2}
  port_008: {spaces_after: 1}
  length_001: {length: 140, severity: Error}
