"""Settings that must precede the import of any numerical library."""

import os

# Test processes run side by side, one for each core. Spinning thread pools would slow them severalfold.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
