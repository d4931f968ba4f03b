"""One person's data, across all tenants: finding, exporting, erasing and linking it."""
