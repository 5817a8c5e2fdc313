"""Finding users' images and keywords, and turning their files into arrays."""
