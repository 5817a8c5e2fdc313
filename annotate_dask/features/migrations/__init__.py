"""The encoders of older stores. They are here because only `features` may name a network."""
