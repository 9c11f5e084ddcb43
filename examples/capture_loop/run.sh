#!/bin/sh
# A neutron counter that learns from its own pulses: capture, self-label, upload, count. It needs make and a C compiler,
# and writes into the working directory.
set -eu

# The first model only has to trigger, so simulated pulses suffice. It fixes the structure that uploads must keep.
pulsesmith simulate ej309 -n 3000 -o simulated.npz
pulsesmith train simulated.npz --model gates -o first.json
pulsesmith generate first.json --target c --board linux --loadable -o instrument
make -s -C instrument

# This stream stands in for the detector in a mixed field. With a real board, flash it and set url to its port.
python - <<'END'
import pulsesmith as ps

stream = ps.simulate("ej309", 12_000, samples=40_000_000, seed=1)
stream.records.astype("<u2").tofile("field.bin")
END
mkfifo address
instrument/psd_instrument --port 0 --replay field.bin >address &
trap 'kill $!' EXIT
read -r _ _ url <address
rm address

pulsesmith monitor "$url" --records pulses.npz
pulsesmith train pulses.npz --self-label --like first.json -o learned.json
pulsesmith upload learned.json "$url"
pulsesmith monitor "$url" -o events.parquet
pulsesmith analyze learned.json events.parquet -o rates.json
