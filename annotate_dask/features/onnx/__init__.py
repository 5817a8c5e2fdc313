"""Building transformers as ONNX graphs, and running them."""
