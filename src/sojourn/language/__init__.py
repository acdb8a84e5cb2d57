"""Expressions and questions: parsed, bound to a model, and evaluated on arrays or intervals."""
