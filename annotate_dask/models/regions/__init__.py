"""The parts of the default model, `auto`, that find where in a picture a word is."""
