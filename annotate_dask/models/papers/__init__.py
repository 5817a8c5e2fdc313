"""The methods of the two papers that this project implements, on plain arrays.

- Kang and Jin, "Symmetric Statistical Translation Models for Automatic Image Annotation", 2005:
  `translation`, `translation_training`, and their baseline `relevance`.
- Kuettel, Guillaumin and Ferrari's paper on joint image-level and segment-level annotation: all
  other modules. Its *stage B* labels the training segments from their images' keywords, and its
  *stage C* labels the segments of new images.

docs/reference/methods.md lists where the code departs from the papers.
"""
