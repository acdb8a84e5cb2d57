"""Laws of random variables, from which exact expectations are computed."""
