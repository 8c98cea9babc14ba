"""What completes the extension: names of types, its settings, and the functions that it calls."""
