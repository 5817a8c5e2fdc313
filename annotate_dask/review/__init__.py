"""What people do to improve a store: answer questions, check suggestions, and tidy words."""
