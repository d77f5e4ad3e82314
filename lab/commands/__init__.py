"""Each module here holds the command of its name.

They import late, so that help and refusals come at once.
"""
