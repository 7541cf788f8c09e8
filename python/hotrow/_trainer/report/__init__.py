"""What a person looks at: the facts that `inspect` prints, and `report.html`. Internal."""
