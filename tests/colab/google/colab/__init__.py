"""A stand-in for the little of google.colab that the notebooks use."""
