"""The boards `pico` and `pico2`: Pico SDK projects that end in a UF2 image."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from pulsesmith.codegen.c.instrument import InstrumentConfig
from pulsesmith.codegen.c.integers import round_up
from pulsesmith.codegen.rendering import render_template
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model
from pulsesmith.protocol.defaults import DEFAULT_BAUD_RATE
from pulsesmith.targets.frequency import format_frequency
from pulsesmith.targets.mcu.boards.board import InstrumentBoard
from pulsesmith.targets.mcu.boards.pico_sampling import MIN_CLOCK_HZ, OnChipSampler, select_sampling
from pulsesmith.targets.mcu.budget import estimate_budget
from pulsesmith.targets.target import Files, GenerateRequest

ADC_BLOCK_LENGTH = 1024
BLOCK_COUNT_BITS = 5
# The events a second that each link carries, with the host's latency and its requests for the status.
MAX_USB_EVENT_RATE_HZ = 15_000
MAX_UART_EVENT_RATE_HZ = 4_000
# The code and the queues of an instrument with the smallest model.
_MIN_FIRMWARE_BYTES = 80_000
_LINK_PINS = {"UART_TX": 0, "UART_RX": 1, "ALARM": 22}
_ON_CHIP_PINS = {"ADC_INPUT": 26}
_PARALLEL_PINS = {"ADC_DATA": 2, "ADC_CLOCK": 18}
_PORT_FILES = ("main.c", "sample_buffer.c", "link.c", "usb_descriptors.c", "board.h", "tusb_config.h", "make_uf2.py")


class Chip(NamedTuple):
    """A board's microcontroller."""

    name: str
    board_name: str
    """The value of `--board`, which is also the SDK's."""
    target: str
    max_clock_hz: int
    """The clock for which Raspberry Pi rates the chip."""
    max_default_voltage_clock_hz: int
    """A faster clock needs a higher core voltage."""
    ram_bytes: int
    uf2_family_id: int
    usb_product_id: int


_RP2040 = Chip("RP2040", "pico", "cortex-m0", 200_000_000, 133_000_000, 2**18, 0xE48BFF56, 0x000A)
_RP2350 = Chip("RP2350", "pico2", "cortex-m33", 150_000_000, 150_000_000, 2**19, 0xE48BFF59, 0x0009)


def _select_clock(chip: Chip, model: Model, max_clock_hz: float | None) -> float:
    if max_clock_hz is not None and not MIN_CLOCK_HZ <= max_clock_hz <= chip.max_clock_hz:
        raise PulsesmithError(
            f"--clock is {format_frequency(max_clock_hz, 6)}; the valid range for --board {chip.board_name} is "
            f"{format_frequency(MIN_CLOCK_HZ)} to {format_frequency(chip.max_clock_hz)}"
        )
    return select_sampling(model, max_clock_hz or chip.max_clock_hz)[0].output_hz


def _describe_adc(model: Model, clock_hz: float) -> list[str]:
    assert model.stream_front_end
    adc, rate = model.input.adc, format_frequency(model.input.sample_rate_hz, 6)
    if isinstance(select_sampling(model, clock_hz)[1], OnChipSampler):
        return [f"The on-chip ADC samples GP{_ON_CHIP_PINS['ADC_INPUT']} at {rate}."]
    coding = "offset binary" if model.stream_front_end.coding.invert_msb == adc.signed else "two's complement"
    data_pin, clock_pin = _PARALLEL_PINS.values()
    return [
        f"Connect a parallel {adc.bits}-bit ADC with {coding} output: its bits to GP{data_pin} (LSB) to "
        f"GP{data_pin + adc.bits - 1}, and its {rate} clock to GP{clock_pin}."
    ]


def _estimate_stack_bytes(model: Model) -> int:
    """Return an upper bound on a core's stack, which holds the points, the features and each layer's outputs."""
    value_count = model.input.record_length + model.width + sum(len(layer.biases) for layer in model.layers)
    return round_up(4096 + 8 * value_count, 4096)


def _validate_capacity(chip: Chip, request: GenerateRequest, clock_hz: float) -> None:
    """Raise `PulsesmithError` if the model's tables exceed the RAM, or one event outlasts half the sample buffer."""
    model, buffer_length = request.model, ADC_BLOCK_LENGTH << BLOCK_COUNT_BITS
    # Loadable firmware has the built-in tables, two banks, and the buffer of an upload.
    table_bytes = 2 * sum(layer.matrix.size for layer in model.layers) * (4 if request.loadable else 1)
    ram_bytes = _MIN_FIRMWARE_BYTES + 2 * buffer_length + 2 * _estimate_stack_bytes(model) + table_bytes
    if ram_bytes > chip.ram_bytes:
        raise PulsesmithError(
            f"the firmware needs at least {ram_bytes:,} bytes of RAM; the {chip.name} has {chip.ram_bytes:,}: "
            f"train a smaller model{', or omit --loadable' * request.loadable}"
        )
    event_s = estimate_budget(model, chip.target, clock_hz, loadable=request.loadable).event_cycles / clock_hz
    if event_s > (buffer_s := buffer_length / model.input.sample_rate_hz) / 2:
        raise PulsesmithError(
            f"one event takes an estimated {1000 * event_s:.2f} ms; the maximum is half of the {1000 * buffer_s:.2f} "
            "ms that the sample buffer lasts: train a smaller model, or with a lower --target-rate"
        )


def _render_files(chip: Chip, request: GenerateRequest, context: Mapping[str, Any]) -> Files:
    _validate_capacity(chip, request, context["clock_hz"])
    pll, sampler = select_sampling(request.model, context["clock_hz"])
    is_on_chip = isinstance(sampler, OnChipSampler)
    templates = {f"pico/{name}": name for name in _PORT_FILES}
    templates["pico/adc.c"] = "on_chip_adc.c" if is_on_chip else "parallel_adc.c"
    variables = {
        **context,
        "chip": chip,
        "pll": pll,
        "sampler": sampler,
        "pins": _LINK_PINS | (_ON_CHIP_PINS if is_on_chip else _PARALLEL_PINS),
        "baud_rate": DEFAULT_BAUD_RATE,
        "block_count_bits": BLOCK_COUNT_BITS,
        "stack_bytes": _estimate_stack_bytes(request.model),
        "port_sources": [path for path in templates if path.endswith(".c")],
    }
    templates["CMakeLists.txt"] = "CMakeLists.txt"
    return {path: render_template(f"boards/pico/{name}.j2", variables) for path, name in templates.items()}


PICO_BOARDS = tuple(
    InstrumentBoard(
        name=chip.board_name,
        description=f"the {title} ({chip.name})",
        targets=(chip.target,),
        config=InstrumentConfig(
            board=chip.board_name,
            adc_block_length=ADC_BLOCK_LENGTH,
            max_data_length=4096,
            cycle_counter="SysTick",
            cycle_counter_bits=24,
        ),
        render_files=partial(_render_files, chip),
        instructions=(
            f"Connect the host by USB, which carries {MAX_USB_EVENT_RATE_HZ:,} events a second. "
            f"The UART carries {MAX_UART_EVENT_RATE_HZ:,} at {DEFAULT_BAUD_RATE:,} baud.",
            "Build it with `cmake -B build -DPICO_SDK_PATH=DIR && cmake --build build`, "
            "and copy build/{name}_instrument.uf2 to the board's BOOTSEL drive.",
        ),
        select_clock=partial(_select_clock, chip),
        describe_wiring=_describe_adc,
        max_link_rate_hz=MAX_USB_EVENT_RATE_HZ,
    )
    for chip, title in ((_RP2040, "Raspberry Pi Pico"), (_RP2350, "Raspberry Pi Pico 2"))
)
