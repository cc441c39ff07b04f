"""Speed and memory, measured beside other environments. Run `python -m benchmarks --help`."""

import os

for _library in ("OMP", "OPENBLAS", "MKL"):  # before NumPy loads, and inherited by the peers
    os.environ[f"{_library}_NUM_THREADS"] = "1"
