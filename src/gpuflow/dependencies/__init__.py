"""`Requirements`, the common record for pip, uv and conda files. `files/` reads them on the submitting machine."""
