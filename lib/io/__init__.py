"""This package talks to the world outside the program. Its three modules are independent of each other.

- `messages` prints messages and shows the progress bar. Most packages use it, so read it first.
- `api_keys` reads an API key from the environment or from Colab's secrets.
- `atomic` writes a file so that a failure never leaves half of it.
"""
