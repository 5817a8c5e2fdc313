"""The stages of a run. The flows put them in order; each may be run again after a failure."""
