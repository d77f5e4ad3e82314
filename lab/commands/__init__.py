"""One module for each command. They import late, so that help and refusals come at once."""
