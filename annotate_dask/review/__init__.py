"""Teaching one word at a time: what to ask a person, and what follows from the answers."""
