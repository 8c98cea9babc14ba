"""The array API namespace, a file for each group of functions. `frit` exports all of it."""
