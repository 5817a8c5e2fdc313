"""The metrics of the papers, and the report that shows them."""
