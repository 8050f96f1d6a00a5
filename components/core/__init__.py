"""What a stage is, and what every stage uses: options, errors, messages, files, randomness, the runtime."""
