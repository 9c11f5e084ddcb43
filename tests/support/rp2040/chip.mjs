// An RP2040 for rp2040js, with what that emulator lacks: core 1, and one clock for both cores and the PIO.
// Bus contention is not modelled.
import { createRequire } from 'node:module';

export const rp2040js = createRequire(`${process.env.RP2040JS_PREFIX}/`)('rp2040js');

export const FLASH_ADDRESS = 0x10000000;
export const SRAM_ADDRESS = 0x20000000;
const BOOT_STAGE_2_BYTES = 256;
const SEV_OPCODE = 0xbf40;
const [CPUID, FIFO_STATUS, FIFO_WRITE, FIFO_READ] = [0x00, 0x50, 0x54, 0x58];

/** Returns a chip that throws on an invalid access, and ignores the registers that rp2040js does not have. */
export function createChip() {
  const chip = new rp2040js.RP2040();
  const fail = (component, message) => {
    throw new Error(`${component}: ${message}, at PC 0x${chip.core.PC.toString(16)}`);
  };
  const ignore = () => {};
  const warn = (component, message) => /invalid memory|undefined address|not implemented at/.test(message) && fail(component, message);
  chip.logger = { debug: ignore, info: ignore, warn, error: fail };
  chip.onBreak = (code) => fail('CPU', `breakpoint ${code}`);
  return chip;
}

/** Copies the blocks of a UF2 image into the flash, and starts core 0 as the second boot stage would. */
export function bootUf2(chip, image) {
  for (let offset = 0; offset < image.length; offset += 512) {
    const [address, byteCount] = [image.readUInt32LE(offset + 12), image.readUInt32LE(offset + 16)];
    chip.flash.set(image.subarray(offset + 32, offset + 32 + byteCount), address - FLASH_ADDRESS);
  }
  const vectorTable = FLASH_ADDRESS + BOOT_STAGE_2_BYTES;
  startCore(chip.core, vectorTable, chip.readUint32(vectorTable), chip.readUint32(vectorTable + 4));
}

function startCore(core, vectorTable, stackPointer, entryPoint) {
  Object.assign(core, { VTOR: vectorTable, SP: stackPointer, PC: entryPoint & ~1, waiting: false });
}

function overrideRegisters(peripheral, readers, writers = {}) {
  const [read, write] = [peripheral.readUint32.bind(peripheral), peripheral.writeUint32.bind(peripheral)];
  peripheral.readUint32 = (offset) => (offset in readers ? readers[offset]() : read(offset));
  peripheral.writeUint32 = (offset, value) => (offset in writers ? writers[offset](value) : write(offset, value));
}

/** Returns core 1. It waits for the launch sequence of the boot ROM, whose side of the FIFO is emulated here. */
function addSecondCore(chip) {
  const bus = Object.create(chip);
  bus.core = new chip.core.constructor(bus);
  bus.ppb = new chip.ppb.constructor(bus, 'PPB');
  bus.sio = new chip.sio.constructor(bus);
  // The cores share the spin locks and the GPIO registers. Each has its own divider and interpolators.
  const isShared = (offset) => offset < FIFO_STATUS || offset >= 0x100;
  const [read, write] = [bus.sio.readUint32.bind(bus.sio), bus.sio.writeUint32.bind(bus.sio)];
  bus.sio.readUint32 = (offset) => (offset === CPUID ? 1 : isShared(offset) ? chip.sio.readUint32(offset) : read(offset));
  bus.sio.writeUint32 = (offset, value) => (isShared(offset) ? chip.sio.writeUint32(offset, value) : write(offset, value));
  bus.core.waiting = true;

  const [commands, echoes] = [[], []];
  const receiveCommand = (command) => {
    commands.push(command);
    echoes.push(command);
    if (commands.length === 6) startCore(bus.core, ...commands.slice(3));
  };
  overrideRegisters(
    chip.sio,
    { [FIFO_STATUS]: () => 2 | (echoes.length > 0), [FIFO_READ]: () => echoes.shift() },
    { [FIFO_WRITE]: receiveCommand },
  );
  const cores = [chip.core, bus.core];
  chip.setInterrupt = (irq, value) => cores.forEach((core) => core.setInterrupt(irq, value));
  return bus.core;
}

/** Steps the state machines of `pio` from the chip's clock, at their dividers and delays. `onStart` precedes a run. */
export function clockPio(chip, pio, onStart, isPaused) {
  const alarms = pio.machines.map((machine) => {
    const alarm = chip.clock.createAlarm(() => {
      if (!machine.enabled || isPaused()) return;
      const startCycles = machine.cycles;
      machine.step();
      pio.checkChangedPins();
      alarm.schedule((Math.max(machine.cycles - startCycles, 1) * machine.clockDivInt * 1e9) / chip.clkSys);
    });
    return alarm;
  });
  pio.run = () => {
    pio.checkChangedPins();
    onStart();
    alarms.forEach((alarm) => alarm.schedule(0));
  };
}

/** Runs both cores in the order of their own times. */
export class Scheduler {
  constructor(chip) {
    this.chip = chip;
    this.cores = [chip.core, addSecondCore(chip)];
    this.nanos = new Float64Array(2);
  }

  /** Runs up to `stepCount` instructions or alarms. Returns false if nothing can happen without input. */
  run(stepCount) {
    const { chip, cores, nanos } = this;
    const { clock } = chip;
    const [first, second] = cores;
    for (let step = 0; step < stepCount; step++) {
      if (first.waiting && second.waiting) {
        if (!clock.nextAlarm) return false;
        clock.tick(clock.nanosToNextAlarm);
        continue;
      }
      const index = first.waiting || (!second.waiting && nanos[1] < nanos[0]) ? 1 : 0;
      const core = cores[index];
      if (nanos[index] > clock.nanos) clock.tick(nanos[index] - clock.nanos);
      if (core.PC < FLASH_ADDRESS) throw new Error(`core ${index} called the boot ROM, from 0x${core.LR.toString(16)}`);
      if (chip.readUint16(core.PC) === SEV_OPCODE) this.#sendEvent();
      nanos[index] = clock.nanos + (core.executeInstruction() * 1e9) / chip.clkSys;
    }
    return true;
  }

  #sendEvent() {
    for (const core of this.cores) {
      core.eventRegistered = !core.waiting;
      // Core 1 has no program until it is launched.
      core.waiting &&= core.PC < FLASH_ADDRESS;
    }
  }
}
