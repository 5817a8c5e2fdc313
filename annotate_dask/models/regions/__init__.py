"""The parts of the default model that say where in a picture a word is."""
