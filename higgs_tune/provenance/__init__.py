"""What a score depends on besides the data: the user's code, the values that it reads, and library versions."""
