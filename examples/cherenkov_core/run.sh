#!/bin/sh
# From an unlabelled water Cherenkov run to a Red Pitaya core with its driver. It writes into the working directory.
# It needs ghdl and yosys.
set -eu
script_directory=$(dirname "$0")

# Replace this simulated run with your own: raw codes, without labels.
python - <<'END'
import numpy as np
import pulsesmith as ps

np.save("tank.npy", ps.simulate("water-cherenkov", 6000, seed=1))
END

# Look at clusters.png: the model can be no better than these cuts.
pulsesmith label tank.npy --sample-rate 125MHz --adc-bits 14 -o labelled.npz --plot clusters.png
# A small network leaves most of the device free, and is quick to simulate and to size.
pulsesmith train labelled.npz --model mlp --points 16 --hidden 6 --weight-bits 5 -o model.json
pulsesmith generate model.json --target vhdl --board red-pitaya-pynq -o core
# Add tank.npy to run every recorded pulse through the core.
pulsesmith verify core --random 200

cp "$script_directory/count.py" core
cat <<'END'

Next, with Vivado: cd core && vivado -mode batch -source psd_vivado.tcl
Then copy psd.bit, psd.hwh, psd_driver.py, count.py and a run to the board, and there: python3 count.py tank.npy
END
