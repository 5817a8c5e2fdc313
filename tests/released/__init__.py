"""What each release wrote and answered. `scripts/freeze-stores` made all that is in `data/`."""
