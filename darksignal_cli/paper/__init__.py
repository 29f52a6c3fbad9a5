"""The DarkSignal paper's benchmark, case study and ensemble. Nothing below imports it."""
