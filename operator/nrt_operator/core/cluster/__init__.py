"""What the commands work out from the API alone. Amounts are in millicores, bytes or units."""
