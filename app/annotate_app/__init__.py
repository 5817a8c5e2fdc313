"""The command line, the web page, and the library for notebooks."""
