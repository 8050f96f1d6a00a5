"""What `import adaptnas` gives. Nothing here imports `models`, since users have their own."""
