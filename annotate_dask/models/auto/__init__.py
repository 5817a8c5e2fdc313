"""The parts of the default model that score a whole picture's words."""
