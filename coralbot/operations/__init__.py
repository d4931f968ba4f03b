"""What an operator does with a data folder: status, explanations, reports, backups and personal data."""
