"""The results of `annotate evaluate`: keyword and region metrics, and their HTML report."""
