"""Ways to answer a question. They know the `Model` protocol, and no particular model."""
