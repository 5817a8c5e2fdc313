"""The second runtime, PyTorch with transformers: for GPUs, and for networks without a graph.

Both libraries are optional. `checkpoint` and `encoders` can be imported without them.
"""
