"""The board: web pages that say what is wrong and why, from the same queries as the commands."""
