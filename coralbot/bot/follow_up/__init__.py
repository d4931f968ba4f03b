"""What happens after the first requests: handing on, reminding, and asking one more person."""
