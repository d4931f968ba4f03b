"""Training KP-PCR, and the blend around it."""
