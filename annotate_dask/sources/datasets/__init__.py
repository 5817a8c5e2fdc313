"""Labels in the forms that detection and segmentation datasets have."""
