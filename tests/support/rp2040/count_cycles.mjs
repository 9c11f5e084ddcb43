// Runs a bare program in the RP2040's SRAM, with a data file in the flash, and prints a JSON list of cycle counts.
// Usage: node count_cycles.mjs PROGRAM.bin DATA_FILE
// The program executes BKPT 1 to start a count, BKPT 2 to end it, and BKPT 0 to exit.
import { readFileSync } from 'node:fs';

import { createChip, SRAM_ADDRESS } from './chip.mjs';

const [programPath, dataPath] = process.argv.slice(2);
const chip = createChip();
const { core } = chip;
chip.sram.set(readFileSync(programPath));
chip.flash.set(readFileSync(dataPath));
Object.assign(core, { PC: SRAM_ADDRESS, SP: SRAM_ADDRESS + chip.sram.length });

const counts = [];
let isRunning = true;
let startCycles;
chip.onBreak = (code) => {
  core.breakRewind = 0;
  if (code === 1) startCycles = core.cycles + 1;
  if (code === 2) counts.push(core.cycles - startCycles);
  isRunning = code !== 0;
};
while (isRunning) core.executeInstruction();
console.log(JSON.stringify(counts));
