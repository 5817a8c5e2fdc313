"""Models of the programs that share a photo's files with us. They use none of our XMP code."""
