"""The parts of the default model, `auto`, that score the words of a whole picture."""
