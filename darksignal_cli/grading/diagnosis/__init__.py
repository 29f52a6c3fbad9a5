"""Faults in a map that no choice of weights would mend, and the mask or regions that would."""
