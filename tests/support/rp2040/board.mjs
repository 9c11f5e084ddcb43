// An emulated Pico with an ADC that plays a file once from each start, and a host link on a loopback socket.
// Usage: node board.mjs IMAGE.uf2 WORDS_FILE usb|uart
// It prints its URL. When its input closes, it prints the counters of the last acquisition as JSON, and exits.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { setImmediate, setTimeout } from 'node:timers/promises';

import { bootUf2, clockPio, createChip, rp2040js, Scheduler } from './chip.mjs';

const [DATA_PIN, DATA_PIN_COUNT, CLOCK_PIN] = [2, 16, 18];
const CONVERSION_NS = 2000;
const [ADC_CONTROL, ADC_START_MANY] = [0, 8];
// The time from the end of a response to the next request: one USB frame each way.
const HOST_LATENCY_NS = 2e6;
const USB_PACKET_US = 60;
const UART_FIFO_BYTES = 32;
const [UART_TX_FULL, UART_TX_EMPTY] = [1 << 5, 1 << 7];

const [imagePath, wordsPath, linkName] = process.argv.slice(2);
const words = new Uint16Array(new Uint8Array(readFileSync(wordsPath)).buffer);
const chip = createChip();
const scheduler = new Scheduler(chip);

// ---- The ADCs ----

let wordIndex = 0;
let sentByteCount = 0;
let startCounters, endCounters;
const readCounters = () => [chip.clock.nanos, sentByteCount, ...scheduler.cores.map((core) => core.cycles)];
const hasEnded = () => wordIndex >= words.length;

function rewind() {
  [wordIndex, startCounters, endCounters] = [0, readCounters(), undefined];
}

function advance() {
  if (++wordIndex === words.length) endCounters = readCounters();
}

function connectOnChipAdc({ adc, clock }) {
  const alarm = clock.createAlarm(() => {
    const code = hasEnded() ? undefined : words[wordIndex];
    adc.busy = false;
    if (code === undefined) return;
    advance();
    adc.completeADCRead(code, false);
  });
  adc.onADCRead = () => alarm.schedule(CONVERSION_NS);
  const write = adc.writeUint32.bind(adc);
  adc.writeUint32 = (offset, value) => {
    if (offset === ADC_CONTROL && value & ~adc.cs & ADC_START_MANY) rewind();
    write(offset, value);
  };
}

/** The ADC outputs its next word after each rising edge of its clock pin. */
function connectParallelAdc({ gpio, pio }) {
  const driveBus = () => {
    for (let bit = 0; bit < DATA_PIN_COUNT; bit++) gpio[DATA_PIN + bit].rawInputValue = Boolean((words[wordIndex] >> bit) & 1);
  };
  gpio[CLOCK_PIN].addListener((state) => {
    if (state !== rp2040js.GPIOPinState.High) return;
    advance();
    driveBus();
  });
  const start = () => {
    rewind();
    driveBus();
  };
  clockPio(chip, pio[0], start, hasEnded);
}

// ---- The links. Each takes the function that sends to the host, and returns how the host's bytes enter. ----

function connectUart(send) {
  const [uart] = chip.uart;
  const getByteNs = () => 10e9 / uart.baudRate;
  const fifo = [];
  const alarm = chip.clock.createAlarm(() => {
    send([fifo.shift()]);
    if (fifo.length) alarm.schedule(getByteNs());
  });
  uart.onByte = (byte) => fifo.length < UART_FIFO_BYTES && fifo.push(byte) === 1 && alarm.schedule(getByteNs());
  const getFlags = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(uart), 'flags').get.bind(uart);
  Object.defineProperty(uart, 'flags', {
    get: () => (getFlags() & ~(fifo.length && UART_TX_EMPTY)) | (fifo.length === UART_FIFO_BYTES && UART_TX_FULL),
  });
  return { getByteNs, isReady: () => uart.enabled, feedByte: (byte) => uart.feedByte(byte) };
}

function connectUsb(send) {
  chip.usbCtrl.readDelayMicroseconds = chip.usbCtrl.writeDelayMicroseconds = USB_PACKET_US;
  const cdc = new rp2040js.USBCDC(chip.usbCtrl);
  cdc.onSerialData = send;
  return {
    getByteNs: () => (USB_PACKET_US * 1000) / 64,
    isReady: () => cdc.initialized && !cdc.txFIFO.full,
    feedByte: (byte) => cdc.sendSerialByte(byte),
  };
}

// ---- The host ----

const [input, output] = [[], []];
let socket;
const link = { uart: connectUart, usb: connectUsb }[linkName]((bytes) => {
  output.push(...bytes);
  sentByteCount += bytes.length;
});
const inputAlarm = chip.clock.createAlarm(() => {
  if (link.isReady()) link.feedByte(input.shift());
  if (input.length) inputAlarm.schedule(link.getByteNs());
});
const server = createServer({ noDelay: true }, (connection) => {
  socket = connection.on('error', () => {});
  socket.on('data', (bytes) => {
    if (!input.length) inputAlarm.schedule(HOST_LATENCY_NS);
    input.push(...bytes);
  });
});
server.listen(0, '127.0.0.1', () => console.log(`socket://127.0.0.1:${server.address().port}`));
process.stdin.resume().on('end', () => {
  const [nanos, sentBytes, ...busyCycles] = endCounters?.map((count, index) => count - startCounters[index]) ?? [];
  console.log(JSON.stringify({ clock_hz: chip.clkSys, duration_s: nanos / 1e9, sent_bytes: sentBytes, busy_cycles: busyCycles }));
  process.exit();
});

connectOnChipAdc(chip);
connectParallelAdc(chip);
bootUf2(chip, readFileSync(imagePath));
for (;;) {
  // The chip has no power until a host connects.
  const isBusy = socket && scheduler.run(20_000);
  if (output.length) socket.write(Buffer.from(output.splice(0)));
  await (isBusy ? setImmediate() : setTimeout(1));
}
