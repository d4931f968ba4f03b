"""The opt-in survey: `asking` faces people, and `report` faces the operator."""
