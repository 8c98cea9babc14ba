"""NumPy's operands, views, assignment and operators, on contents that never change."""
