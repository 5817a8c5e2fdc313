"""DINOv2 (Oquab et al., 2023) on ONNX Runtime: its weights, its graph and how to run it."""
