"""Write a store's results in the formats of other programs. None of this needs a cluster.

`formats.py` lists the formats, and says how to add one.
"""
